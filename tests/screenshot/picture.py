"""A terminal's cells as an image. It needs the DejaVu fonts."""

from functools import cache

from PIL import Image, ImageDraw, ImageFont

SIZE, CELL, MARGIN = 20, (12, 24), 16
_FACES = {(0, 0): "", (1, 0): "-Bold", (0, 1): "-Oblique", (1, 1): "-BoldOblique"}
_UNASSIGNED = "\U0010fffd"


def picture(screen, theme):
    """`screen` is pyte's. The theme gives the terminal's default colours."""
    width, height = CELL
    size = (screen.columns * width + 2 * MARGIN, screen.lines * height + 2 * MARGIN)
    image = Image.new("RGB", size, theme.hex("bg"))
    draw = ImageDraw.Draw(image)
    cells = [
        (MARGIN + x * width, MARGIN + y * height, screen.buffer[y][x])
        for y in range(screen.lines)
        for x in range(screen.columns)
    ]
    for x, y, cell in cells:
        draw.rectangle((x, y, x + width - 1, y + height - 1), _colour(cell.bg, theme, "bg"))
    for x, y, cell in cells:
        ink, font = _colour(cell.fg, theme, "fg"), _font(cell.data, cell.bold, cell.italics)
        draw.text((x + width / 2, y + height - 5), cell.data, ink, font, anchor="ms")
        for is_on, row in ((cell.underscore, height - 3), (cell.strikethrough, height // 2 + 1)):
            if is_on:
                draw.line((x, y + row, x + width, y + row), ink)
    if not screen.cursor.hidden:
        x, y = MARGIN + screen.cursor.x * width, MARGIN + screen.cursor.y * height
        draw.rectangle((x, y + 2, x + 1, y + height - 2), theme.hex("fg"))
    return image


def _colour(name, theme, role):
    return theme.hex(role) if name == "default" else f"#{name}"


@cache
def _font(text, bold, italic):
    """As a terminal does, borrow from another font what the monospaced one lacks."""
    names = (f"DejaVuSansMono{_FACES[bold, italic]}", "DejaVuSans", "DejaVuMathTeXGyre")
    fonts = list(map(_load, names))
    return next(
        (font for font in fonts if bytes(font.getmask(text)) != bytes(font.getmask(_UNASSIGNED))),
        fonts[0],
    )


@cache
def _load(name):
    return ImageFont.truetype(f"{name}.ttf", SIZE)
