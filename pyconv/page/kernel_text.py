"""Reads a 2-D kernel from text as numpy, MATLAB or a spreadsheet writes it. Nothing is evaluated.

A kernel is a table of numbers, which may have a name before it and one factor around it:
`k = np.array([[1, 2], [3, 4]]) / 10`, `1/4 * [1 1; 1 1]`, or rows of cells between tabs.
"""

import csv
import re
from fractions import Fraction

import numpy as np

LARGEST_SIDE = 31
LARGEST_VALUE = float(np.finfo(np.float32).max)

_DECIMAL = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?"
_NUMBER = rf"{_DECIMAL}(?:/{_DECIMAL})?"
_GROUPED = r"[+-]?[1-9]\d?\d?{}\d\d\d"  # with a mark that could be a thousands separator
_FACTOR = rf"\(?\s*({_NUMBER})\s*\)?"
_MAKER = r"(?:\w+\.)?(?:array|asarray|matrix|tensor|float32|float64|single|double)"
_SIGNS = str.maketrans({"−": "-", "–": "-", "×": "*", "\xa0": " ", "\ufeff": None})


def parse_kernel(text: str) -> np.ndarray:
    """Return the kernel in `text` as a float64 matrix.

    >>> parse_kernel("k = [1 2; 3 1/2] / 2").tolist()
    [[0.5, 1.0], [1.5, 0.25]]
    """
    lines = text.translate(_SIGNS).splitlines()
    text = "\n".join(line for line in lines if not line.startswith("```"))
    # Among bare cells, a "#" further along the line is a spreadsheet's error and not a comment.
    comment = r"(?:^|\s|(?<=[,;\]]))[#%].*$" if "[" in text else r"^# .*$"
    text = re.sub(comment, "", text, flags=re.MULTILINE)
    text = re.sub(r" ?\.?/ ?", "/", re.sub(r" +", " ", text))
    text = re.sub(r"^\s*[A-Za-z_]\w* ?= ?", "", text)
    table, factor = _split_factor(text)
    rows = _split_brackets(table) if "[" in table else _split_lines(table)
    return check_size(parse_cells(rows) * factor)


def parse_cells(rows: list[list[str]]) -> np.ndarray:
    """Return the matrix of a table of cells, each a number or a fraction."""
    if not rows:
        raise ValueError("the kernel is empty; give rows of numbers, such as 1 2 1")
    cells = [cell for row in rows for cell in row]
    if any("," in cell for cell in cells):
        for cell in cells:
            if re.fullmatch(_GROUPED.format(r"\."), cell):
                raise ValueError(
                    f"the kernel has decimal commas, so the point in “{cell}” could mark "
                    "thousands; use only points for decimals, and nothing for thousands"
                )
    values = [
        [_parse_number(cell, f"row {down}, column {across}") for across, cell in enumerate(row, 1)]
        for down, row in enumerate(rows, 1)
    ]
    for number, row in enumerate(values, 1):
        if len(row) != len(values[0]):
            raise ValueError(
                f"row {number} of the kernel has {len(row)} numbers, but row 1 has {len(values[0])}"
            )
    return check_size(np.array(values))


def check_size(kernel: np.ndarray) -> np.ndarray:
    """Return a kernel that the page can show and float32 can hold."""
    if max(kernel.shape) > LARGEST_SIDE:
        rows, columns = kernel.shape
        raise ValueError(f"the kernel is {rows} × {columns}; a side can be at most {LARGEST_SIDE}")
    if not np.all(np.abs(kernel) <= LARGEST_VALUE):
        raise ValueError("the kernel has a number too large for float32")
    return kernel


def format_number(value: float) -> str:
    """Write a number briefly, as a fraction where that is exact and shorter.

    >>> format_number(1 / 9), format_number(0.5), format_number(-2.0)
    ('1/9', '0.5', '-2')
    """
    decimal = f"{value + 0:.9g}"
    fraction = Fraction(value).limit_denominator(4096)
    exact = abs(fraction - value) <= 1e-12 * abs(value)
    return min(decimal, str(fraction), key=len) if exact else decimal


def _split_factor(text: str) -> tuple[str, float]:
    factor = 1.0
    if before := re.match(rf"\s*{_FACTOR} ?\.?\*(?=\s*(?:\n|\[|{_MAKER}))", text):
        factor *= _parse_number(before[1], "the factor")
        text = text[before.end() :]
    if after := re.search(rf"(?<=[\])]) ?(?:/({_DECIMAL})|\.?\* ?{_FACTOR})[\s;]*$", text):
        factor *= _parse_number(after[2] or f"1/{after[1]}", "the factor")
        text = text[: after.start()]
    return text, factor


def _split_brackets(text: str) -> list[list[str]]:
    """Split Python's nested lists, numpy's printed form, or MATLAB's one pair of brackets."""
    text = text.strip().rstrip(";")
    if call := re.fullmatch(rf"(?s){_MAKER}\(\s*(\[.*\])\s*(?:,[\w\s.='\",]*)?\)", text):
        text = call[1]
    if text.count("[") != text.count("]"):
        raise ValueError("the kernel's brackets do not pair up; is part of it missing?")
    if not (text.startswith("[") and text.endswith("]")):
        outside = text[: text.index("[")].strip() or text[text.rindex("]") + 1 :].strip()
        raise ValueError(f"cannot work out “{outside}”; paste the numbers, with one factor at most")
    if text.count("[") == 1:
        lines = re.split(r"[;\n]", re.sub(r"\.\.\. ?\n", " ", text[1:-1]))
    else:
        innermost = r"\[([^\[\]]*)\]"
        lines = re.findall(innermost, text)
        between = re.sub(rf"{innermost}|[\s,;]", "", text)
        if stray := between.lstrip("[").rstrip("]"):
            raise ValueError(f"the kernel must be one 2-D table, but has “{stray}” between rows")
    return [re.split(r"\s*,\s*|\s+", line.strip().rstrip(",")) for line in lines if line.strip()]


def _split_lines(text: str) -> list[list[str]]:
    """Split rows that have no brackets: from a spreadsheet, a CSV file or a keyboard."""
    lines = [line for line in text.split("\n") if re.search(r'[^\s,;"]', line)]
    if not lines:
        return []
    if any("\t" in line.strip() for line in lines):
        delimiter = "\t"
    elif re.search(r"\d,? [+-]?\.?\d", text):
        rows = [row.strip(" ,") for line in lines for row in line.split(";") if row.strip()]
        return [_split_spaced(row) for row in rows]
    elif any(";" in line.strip(" ;") for line in lines):
        if len(lines) == 1:
            raise ValueError(
                "“;” could part rows or columns here; write rows in brackets, as [1 2; 3 4]"
            )
        delimiter = ";"
    else:
        delimiter = ","
        lines = [line.strip(" ;") for line in lines]
        pairs = all(re.fullmatch(r"[+-]?\d+,\d+", line) for line in lines)
        if pairs and re.search(r"\b0,\d\d", text):
            raise ValueError(f"“{lines[0]}” could be one number or two; use a point, or a space")
    rows_of_cells = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return _drop_empty_margins([[cell.strip() for cell in row] for row in rows_of_cells])


def _split_spaced(row: str) -> list[str]:
    """Split at spaces; a comma inside a cell is then a decimal comma, unless commas part cells."""
    return re.split(r" ?, ?| ", row) if ", " in row or " " not in row else row.split()


def _drop_empty_margins(rows: list[list[str]]) -> list[list[str]]:
    used = [index for row in rows for index, cell in enumerate(row) if cell]
    return [row[min(used) : max(used) + 1] for row in rows]


def _parse_number(cell: str, place: str) -> float:
    text = re.sub(r"\s*/\s*", "/", cell.translate(_SIGNS).strip())
    if not text:
        raise ValueError(f"{place} of the kernel is empty; write 0 for no weight")
    if re.fullmatch(_GROUPED.format(","), text):
        raise ValueError(
            f"{place} of the kernel is “{cell}”, where the comma could mark decimals or thousands; "
            "use a point, or leave it out"
        )
    text = text.replace(",", ".")
    if not re.fullmatch(_NUMBER, text):
        raise ValueError(
            f"{place} of the kernel is “{cell}”, which is not a number such as -2, 0.5 or 1/9"
        )
    numerator, _, denominator = text.partition("/")
    if float(denominator or 1) == 0:
        raise ValueError(f"{place} of the kernel is “{cell}”, which divides by zero")
    return float(numerator) / float(denominator or 1)
