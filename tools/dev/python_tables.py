"""Prints the running Python's entries for the tables in collector/python, as NAME VALUE lines.

Usage: PYTHON tools/dev/python_tables.py
Offsets come from its C headers and opcodes from its own modules. A test holds the tables to this.
"""

import dis
import opcode
import subprocess
import sysconfig
import tempfile
from collections.abc import Mapping
from pathlib import Path

# The letters of collector/python/opcodes.h.
ROLES = {
    "EXTENDED_ARG": "x",
    "NOP": "n",
    "RESUME": "s",
    "RETURN_VALUE": "r",
    "RETURN_CONST": "r",
    "LIST_APPEND": "a",
    "SET_ADD": "a",
    "MAP_ADD": "a",
    "JUMP_BACKWARD": "b",
    "CLEANUP_THROW": "t",
    "JUMP_FORWARD": "f",
    "FOR_ITER": "i",
    "YIELD_VALUE": "y",
    "CALL": "C",
    "CALL_FUNCTION": "C",
    "CALL_METHOD": "C",
    "CALL_KW": "K",
    "CALL_FUNCTION_KW": "K",
    "PRECALL": "q",
    "KW_NAMES": "q",
    "PUSH_NULL": "q",
    "LOAD_FAST": "L",
    "LOAD_FAST_CHECK": "L",
    "LOAD_FAST_BORROW": "L",
    "LOAD_FAST_LOAD_FAST": "T",
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": "T",
    "STORE_FAST_LOAD_FAST": "F",
    "STORE_FAST_STORE_FAST": "F",
    "BINARY_SUBSCR": "B",
    "BINARY_SUBTRACT": "B",
    "BINARY_MULTIPLY": "B",
    "BINARY_FLOOR_DIVIDE": "B",
    "LOAD_CONST": "k",
    "LOAD_SMALL_INT": "u",
    "INPLACE_ADD": "+",
    "INPLACE_SUBTRACT": "-",
    "BINARY_ADD": "p",
    "BINARY_OP": "o",
    "SWAP": "w",
    "ROT_TWO": "w",
    "STORE_FAST": "l",
    "STORE_NAME": "g",
    "STORE_GLOBAL": "g",
    "STORE_ATTR": "m",
    "LOAD_GLOBAL": "G",
    "LOAD_NAME": "N",
    "LOAD_DEREF": "D",
    "LOAD_COMMON_CONSTANT": "D",
    "LOAD_ATTR": "A",
    "LOAD_METHOD": "M",
}


def offsets() -> str:
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "layout"
        source = Path(__file__).with_name("python_layout.c")
        include = sysconfig.get_path("include")
        subprocess.run(["gcc", "-w", "-I", include, str(source), "-o", str(program)], check=True)
        return subprocess.check_output([program], text=True)


def base_names() -> dict[int, str]:
    """Each opcode's name; for a specialised or instrumented one, that of its plain form."""
    plain = {
        special: name
        for name, specials in getattr(opcode, "_specializations", {}).items()
        for special in specials
    }
    numbers = getattr(dis, "_all_opmap", dis.opmap)
    return {
        number: plain.get(name, name.removeprefix("INSTRUMENTED_"))
        for name, number in numbers.items()
    }


def cache_units(name: str) -> int:
    entries = getattr(opcode, "_inline_cache_entries", {})
    if isinstance(entries, Mapping):
        return int(entries.get(name, 0))
    return int(entries[dis.opmap[name]]) if name in dis.opmap else 0


def role(name: str) -> str:
    if dis.opmap.get(name) in dis.hasjabs:
        return "j"
    if name.startswith("POP_JUMP_"):
        return "d" if "BACKWARD" in name else "c"
    return ROLES.get(name, ".")


def main() -> None:
    names = [base_names().get(number, "") for number in range(256)]
    print(offsets(), end="")
    print("opcode_caches", "".join(f"{cache_units(name):x}" for name in names))
    print("opcode_roles", "".join(map(role, names)))


if __name__ == "__main__":
    main()
