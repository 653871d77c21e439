"""Unicode tables for a column's own characters, for runtimes that have none."""

import unicodedata
from collections.abc import Iterable

from sapwood.export.standalone_cells import fold_spelling

LIGATURES = "ﬀﬁﬂﬃﬄ"
# Latin-1 and the full-width forms, where the common compatibility variants of characters are.
VARIANT_CHARACTERS = "".join(map(chr, [*range(0xA0, 0x100), *range(0xFF01, 0xFFEF)]))
UNICODE_SPACES = "\u00a0\u2002\u2003\u2009\u202f\u3000"


def find_variants(alphabet: Iterable[str]) -> dict[str, str]:
    """Map non-ASCII characters to the character of `alphabet` that is their NFKC form."""
    targets = {*alphabet, " "}
    normal_forms = {
        character: unicodedata.normalize("NFKC", character)
        for character in VARIANT_CHARACTERS + UNICODE_SPACES
    }
    return {old: new for old, new in normal_forms.items() if new != old and new in targets}


def find_case_variants(texts: list[str]) -> dict[str, str]:
    """Map non-ASCII characters to their folded forms, since `lower` may know only ASCII."""
    characters = set("".join(texts))
    keys = " ".join(map(fold_spelling, texts))
    alphabet = set(keys)
    characters |= {ligature for ligature in LIGATURES if fold_spelling(ligature) in keys}
    characters |= {variant for letter in alphabet for variant in (letter.upper(), letter.title())}
    characters |= alphabet | ({"ς"} if "σ" in alphabet else set())
    characters |= set(find_variants(characters))
    variants = {}
    for character in sorted(characters):
        folded = fold_spelling(character).replace("ς", "σ")
        if len(character) == 1 and not character.isascii() and folded != character:
            variants[character] = folded
    return variants


def find_compositions(characters: set[str]) -> dict[str, str]:
    """Map each pair of a base and a combining character to its NFC form, inner pairs first."""
    compositions = {}
    for character in sorted(characters):
        decomposed = unicodedata.normalize("NFD", character)
        for length in range(1, len(decomposed)):
            pair = unicodedata.normalize("NFC", decomposed[:length]) + decomposed[length]
            composed = unicodedata.normalize("NFC", pair)
            if len(pair) == 2 and len(composed) == 1:
                compositions[pair] = composed
    return compositions
