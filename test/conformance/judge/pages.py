"""Compares the pages of two PDFs as poppler reads and draws them."""

import html
import io
import re
from collections import Counter

from addresses import STAND_IN, difference, find_addresses, letters
from PIL import Image, ImageChops, ImageDraw, ImageFilter
from readers import run

LONG_SIDE = 800
# Writing a page anew rounds its numbers, which moves a few pixels. Lost artwork moves thousands.
MOST_PIXELS = 200
LOOSE_LETTERS = re.compile(r"(?m)^(?:\S{1,3}\n)+\S{1,3}$|(?<!\S)(?:\S ){4,}\S(?!\S)")
WORD = re.compile(r'<word xMin="(.*?)" yMin="(.*?)" xMax="(.*?)" yMax="(.*?)">(.*?)</word>')


def texts_of(pdf, *flags):
    return run("pdftotext", *flags, "-", "-", given=pdf).stdout.decode("utf-8", "replace").split("\f")


def lines_of(pdf):
    """Each page's text in the order of drawing. Slanted or spaced text comes letter by letter, and is joined."""
    return [LOOSE_LETTERS.sub(lambda loose: "".join(loose[0].split()), text) for text in texts_of(pdf, "-raw")]


def draw(pdf, number):
    """A page's picture, and its words with their boxes in that picture."""
    page = ("-f", str(number), "-l", str(number), "-cropbox")
    picture = Image.open(io.BytesIO(run("pdftoppm", *page, "-scale-to", str(LONG_SIDE), "-", given=pdf).stdout))
    layout = texts_of(pdf, *page, "-bbox")[0]
    scale = LONG_SIDE / max(map(float, re.search(r'<page width="(.*?)" height="(.*?)"', layout).groups()))
    return picture, [
        (html.unescape(word), [float(edge) * scale for edge in box]) for *box, word in WORD.findall(layout)
    ]


def unmatched(picture, other):
    """How far each pixel is from the other picture's nine around it, since poppler rounds places to whole pixels."""
    darker = ImageChops.subtract(other.filter(ImageFilter.MinFilter(3)), picture)
    lighter = ImageChops.subtract(picture, other.filter(ImageFilter.MaxFilter(3)))
    return ImageChops.lighter(darker, lighter)


def pixels_that_differ(before, after, number, picture_path):
    (old, old_words), (new, new_words) = draw(before, number), draw(after, number)
    both = Image.new("RGB", (old.width + new.width, old.height))
    both.paste(old)
    both.paste(new, (old.width, 0))
    both.save(picture_path)

    changes = ImageChops.lighter(unmatched(old, new), unmatched(new, old))
    old_counts, new_counts = (Counter(word for word, _ in words) for words in (old_words, new_words))
    for word, (left, top, right, bottom) in old_words + new_words:
        if old_counts[word] != new_counts[word]:
            corners = (min(left, right) - 3, min(top, bottom) - 3, max(left, right) + 3, max(top, bottom) + 3)
            ImageDraw.Draw(changes).rectangle(corners, fill="black")
    return max(sum(channel.histogram()[65:]) for channel in changes.split())


def page_differences(before, after, picture_prefix):
    """Draws the first page and each one whose text changed, and saves both drawings side by side."""
    old_pages, new_pages = lines_of(before), lines_of(after)
    if len(old_pages) != len(new_pages):
        yield "the number of pages differs"
    for number, (old, new) in enumerate(zip(old_pages[:-1], new_pages[:-1]), 1):
        if old == new and number > 1:
            continue
        if found := difference(old, new, letters):
            yield f"page {number} {found}"
        removed = letters(old) - letters(STAND_IN.sub("", new))
        if left := letters("".join(find_addresses(old))) - letters("".join(find_addresses(new))) - removed:
            yield f"page {number} keeps letters of an address: {''.join(left.elements())}"
        if (pixels := pixels_that_differ(before, after, number, f"{picture_prefix}.page-{number}.png")) > MOST_PIXELS:
            yield f"page {number} differs in {pixels} pixels"
