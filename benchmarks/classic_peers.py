"""Weka's J48 and R's rpart, each run on many tables by one process."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd

WEKA_JAR = Path(os.environ.get("WEKA_JAR", "/usr/share/java/weka.jar"))  # Debian's path

# Each driver reads lines of "training file, test file, options", and prints for each a line with
# the leaf count, the build seconds, and the test rows' probabilities.
J48_DRIVER = """
import java.io.*;
import weka.core.*;

public class Driver {
  static Instances read(String path) throws IOException {
    Instances rows = new Instances(new BufferedReader(new FileReader(path)));
    rows.setClassIndex(rows.numAttributes() - 1);
    return rows;
  }

  public static void main(String[] unused) throws Exception {
    for (String line : new BufferedReader(new InputStreamReader(System.in)).lines().toList()) {
      String[] job = line.split(",", -1);
      Instances train = read(job[0]), test = read(job[1]);
      var tree = new weka.classifiers.trees.J48();
      tree.setOptions(Utils.splitOptions(job[2]));
      long start = System.nanoTime();
      tree.buildClassifier(train);
      double seconds = (System.nanoTime() - start) / 1e9;
      var output = new StringBuilder(tree.measureNumLeaves() + " " + seconds);
      for (int row = 0; row < test.numInstances(); row++)
        for (double probability : tree.distributionForInstance(test.instance(row)))
          output.append(" " + probability);
      System.out.println(output);
    }
  }
}
"""
RPART_DRIVER = """
read <- function(path) foreign::read.arff(path)
for (job in strsplit(readLines("stdin"), ",")) {
  train <- read(job[1])
  combined <- rbind(train, read(job[2]))
  test <- combined[-seq_len(nrow(train)), ]
  train <- combined[seq_len(nrow(train)), ]
  seconds <- system.time(tree <- rpart::rpart(y ~ ., train), gcFirst = FALSE)[["elapsed"]]
  predicted <- predict(tree, test)
  probabilities <- matrix(0, nrow(test), as.integer(job[3]))
  probabilities[, as.integer(substring(colnames(predicted), 2)) + 1] <- predicted
  cat(sum(tree$frame$var == "<leaf>"), seconds, t(probabilities), "\\n")
}
"""


class Job(NamedTuple):
    """Frames of numbers and pandas categoricals, with the class last."""

    train: pd.DataFrame
    test: pd.DataFrame
    options: str = ""  # J48's


class JobResult(NamedTuple):
    """A peer's fitted tree, and its predictions."""

    leaf_count: int
    seconds: float
    probabilities: np.ndarray  # of the test rows, by declared class


def has_j48() -> bool:
    """Return whether Weka and a JDK are installed."""
    return WEKA_JAR.exists() and shutil.which("javac") is not None


def has_rpart() -> bool:
    """Return whether R is installed, with rpart and its reader of ARFF."""
    probe = ["Rscript", "-e", "library(rpart); library(foreign)"]
    return (
        bool(shutil.which("Rscript")) and not subprocess.run(probe, capture_output=True).returncode
    )


def _format_arff(frame: pd.DataFrame) -> str:
    """Format `frame` as ARFF. Columns and categories are numbered, so that none needs quoting."""
    header = ["@relation table"]
    columns = {}
    names = [*(f"x{index}" for index in range(frame.shape[1] - 1)), "y"]
    for name, (_, column) in zip(names, frame.items(), strict=True):
        attribute_type = "numeric"
        if column.dtype == "category":
            categories = [f"v{code}" for code in range(len(column.cat.categories))]
            column = column.cat.rename_categories(categories)
            attribute_type = "{" + ",".join(categories) + "}"
        header.append(f"@attribute {name} {attribute_type}")
        columns[name] = column
    rows = pd.DataFrame(columns).to_csv(header=False, index=False, na_rep="?")
    return "\n".join([*header, "@data", rows])


def _run_driver(command: list[str], source: str, jobs: Sequence[Job]) -> list[JobResult]:
    """Run `command`, whose last argument is the file name under which `source` is saved."""
    with TemporaryDirectory() as directory:
        Path(directory, command[-1]).write_text(source)
        requests = []
        for index, job in enumerate(jobs):
            Path(directory, f"{index}.train").write_text(_format_arff(job.train))
            Path(directory, f"{index}.test").write_text(_format_arff(job.test))
            requests.append(f"{index}.train,{index}.test,{job.options}\n")
        output = subprocess.check_output(command, input="".join(requests), text=True, cwd=directory)
    replies = [np.array(line.split(), float) for line in output.splitlines()]
    return [
        JobResult(int(reply[0]), reply[1], reply[2:].reshape(len(job.test), -1))
        for job, reply in zip(jobs, replies, strict=True)
    ]


def run_j48(jobs: Sequence[Job]) -> list[JobResult]:
    """Fit and predict each job with J48."""
    return _run_driver(["java", "-cp", str(WEKA_JAR.resolve()), "Driver.java"], J48_DRIVER, jobs)


def run_rpart(jobs: Sequence[Job]) -> list[JobResult]:
    """Fit and predict each job with rpart's defaults. Its driver's option is the class count."""
    jobs = [job._replace(options=str(len(job.train.iloc[:, -1].cat.categories))) for job in jobs]
    return _run_driver(["Rscript", "driver.R"], RPART_DRIVER, jobs)
