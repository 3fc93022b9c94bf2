"""Writes the inputs of the benchmark `storage`. Usage: documents.py DIRECTORY SCALE

DIRECTORY/NAME/N holds the files of one input after its save N, and DIRECTORY/inputs.json describes the inputs.
"""

import csv
import io
import json
import platform
import random
import re
import sys
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import partial
from importlib.metadata import version
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any
from unittest.mock import patch

import docx
import openpyxl
import pptx
import pypdf
from PIL import Image
from pptx.util import Inches
from pypdf.annotations import Text
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.platypus import Paragraph, SimpleDocTemplate

SAVES = 20
# Office dates every member of a file in 1980. These writers would use the time of the save, which changes bytes all
# through the file and leaves restic nothing to deduplicate.
MEMBER_TIME = datetime(1980, 1, 2).timestamp()
# Real English, which compresses as prose does: Python's own help.
WORDS = re.findall(r"\b[a-z]+\b", " ".join(topics.values()))
COLUMNS = ["order", "time", "customer", "region", "product", "quantity", "price", "status"]

# Yields the files, by name, after each save.
Saves = Iterator[dict[str, bytes]]


def scaled(count: int, scale: float) -> int:
    return max(3, round(count * scale))


def prose(sentences: int) -> str:
    starts = random.choices(range(len(WORDS)), k=sentences)
    return " ".join(" ".join(WORDS[start : start + 14]).capitalize() + "." for start in starts)


def picture() -> io.BytesIO:
    """Returns a JPEG of about 235 kB."""
    size, jpeg = (720, 536), io.BytesIO()
    Image.frombytes("RGB", size, random.randbytes(3 * size[0] * size[1])).save(jpeg, "JPEG")
    return jpeg


def order(number: int) -> list[Any]:
    product = random.randrange(200)
    return [
        1_000_000 + number,
        str(datetime(2026, 1, 1) + timedelta(seconds=20 * number)),
        f"C-{random.randrange(5000):05}",
        random.choice(["North", "South", "East", "West"]),
        f"Product {product}",
        random.randint(1, 12),
        round(4.99 + 1.5 * product, 2),
        random.choice(["shipped", "shipped", "shipped", "open", "returned"]),
    ]


def saved(write: Callable[[io.BytesIO], object]) -> bytes:
    file = io.BytesIO()
    with patch("time.time", return_value=MEMBER_TIME):
        write(file)
    return file.getvalue()


def presentation(scale: float, *, new_pictures: bool) -> Saves:
    deck = pptx.Presentation()
    slides = [deck.slides.add_slide(deck.slide_layouts[1]) for _ in range(scaled(40, scale))]
    for slide in slides:
        slide.shapes.title.text, slide.placeholders[1].text = prose(1), prose(4)
        slide.shapes.add_picture(picture(), Inches(5), Inches(4), width=Inches(4))
    for _ in range(SAVES):
        yield {"deck.pptx": saved(deck.save)}
        changed = random.sample(slides, 3)
        for slide in changed:
            slide.placeholders[1].text = prose(4)
        if new_pictures:
            changed[0].shapes.add_picture(picture(), Inches(1), Inches(4), width=Inches(4))


def report(scale: float) -> Saves:
    document = docx.Document()
    paragraphs = []
    for _ in range(scaled(4, scale)):
        document.add_heading(prose(1))
        document.add_picture(picture())
        paragraphs += [document.add_paragraph(prose(5)) for _ in range(100)]
    for _ in range(SAVES):
        yield {"report.docx": saved(document.save)}
        for paragraph in random.sample(paragraphs, 3):
            paragraph.text = prose(5)


def workbook(scale: float) -> Saves:
    book = openpyxl.Workbook()
    sheets, rows = [book.active, book.create_sheet(), book.create_sheet()], scaled(1500, scale)
    for sheet in sheets:
        for row in [COLUMNS, *map(order, range(rows))]:
            sheet.append(row)
    for _ in range(SAVES):
        yield {"orders.xlsx": saved(book.save)}
        sheet = random.choice(sheets)
        for number in random.sample(range(rows), 3):
            sheet.cell(number + 2, COLUMNS.index("quantity") + 1, random.randint(1, 12))
        sheet.append(order(sheet.max_row))


def drafts(paragraphs: int) -> Iterator[list[str]]:
    text = [prose(5) for _ in range(paragraphs)]
    for _ in range(SAVES):
        yield text
        for number in random.sample(range(paragraphs), 3):
            text[number] = prose(5)


def typeset(text: list[str]) -> bytes:
    style = getSampleStyleSheet()["BodyText"]
    return saved(lambda file: SimpleDocTemplate(file).build([Paragraph(part, style) for part in text]))


def exported_pdf(scale: float) -> Saves:
    return ({"report.pdf": typeset(text)} for text in drafts(scaled(400, scale)))


def annotated_pdf(scale: float) -> Saves:
    pdf = typeset(next(drafts(scaled(400, scale))))
    for _ in range(SAVES):
        yield {"review.pdf": pdf}
        writer = pypdf.PdfWriter(io.BytesIO(pdf), incremental=True)
        writer.add_annotation(random.randrange(len(writer.pages)), Text(rect=(50, 550, 200, 650), text=prose(2)))
        pdf = saved(writer.write)


def notes(scale: float) -> Saves:
    return ({"notes.txt": "\n\n".join(text).encode()} for text in drafts(scaled(400, scale)))


def table(size: int) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(COLUMNS)
    number = random.randrange(1_000_000)
    while text.tell() < size:
        writer.writerows(map(order, range(number, number + 100)))
        number += 100
    return text.getvalue().encode()


def tables(scale: float) -> Saves:
    # The first is above 64 MiB, from which svc streams a file.
    sizes = [68_000_000] + [1_000_000] * 8
    yield {f"orders-{number}.csv": table(scaled(size, scale)) for number, size in enumerate(sizes)}


# The name, the description, the package that writes it, and its saves.
INPUTS: list[tuple[str, str, str | None, Callable[[float], Saves]]] = [
    (
        "pptx",
        "Presentation, the text of three slides changed",
        "python-pptx",
        partial(presentation, new_pictures=False),
    ),
    ("pictures", "Presentation, also a picture added", "python-pptx", partial(presentation, new_pictures=True)),
    ("csv", "Nine CSV files", None, tables),
    ("docx", "Document with pictures, three paragraphs changed", "python-docx", report),
    ("xlsx", "Workbook, three cells changed and a row added", "openpyxl", workbook),
    ("exported", "PDF, exported again with three paragraphs changed", "reportlab", exported_pdf),
    ("annotated", "PDF, a comment added by an incremental save", "pypdf", annotated_pdf),
    ("text", "Text, three paragraphs changed", None, notes),
]


def main(directory: Path, scale: float) -> None:
    inputs = []
    for name, description, package, saves in INPUTS:
        random.seed(name)
        folders = []
        for number, files in enumerate(saves(scale)):
            folder = Path(name, str(number))
            (directory / folder).mkdir(parents=True, exist_ok=True)
            for file, content in files.items():
                (directory / folder / file).write_bytes(content)
            folders.append(str(folder))
        writer = f"{package} {version(package)}" if package else f"Python {platform.python_version()}"
        inputs.append({"name": name, "description": description, "writer": writer, "saves": folders})
    # Last, since it shows that the rest is complete.
    (directory / "inputs.json").write_text(json.dumps(inputs))


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]))
