"""Reads a file into parts, with programs and libraries that share no code with gated-fetch."""

import base64
import binascii
import bz2
import email
import email.header
import gzip
import io
import json
import lzma
import posixpath
import re
import subprocess
import tarfile
import tempfile
import zipfile
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree

import docx
import mutagen
import olefile
import openpyxl
import pyarrow
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet
import pydicom
from fontTools.ttLib import TTFont
from PIL import Image, ImageSequence


class Part(NamedTuple):
    """One thing that a reader found. Its kind says what is asked of it:

    text     holds no address, and is otherwise the same
    masked   bytes that hold no address, and differ only by masks
    searched text or bytes that hold no address
    same     a function whose result is the same; it is called only for a file that changed
    pages    a PDF, whose pages hold no address, and otherwise say and look the same
    unknown  bytes that no reader understands, so they must hold no address and may not change
    """

    kind: str
    label: str
    value: Any


def run(*command, given=None):
    return subprocess.run(command, input=given, capture_output=True, timeout=120, check=False)


@contextmanager
def on_disk(data, suffix=""):
    with tempfile.NamedTemporaryFile(suffix=suffix) as file:
        file.write(data)
        file.flush()
        yield file.name


def run_on(data, *command):
    """Runs a command on a copy of the data, whose path takes the place of FILE."""
    with on_disk(data) as path:
        return run(*(path if word == "FILE" else word for word in command))


def strings_in(value):
    if isinstance(value, bytes):
        yield value.decode("latin-1")
    elif isinstance(value, str):
        yield value
    elif isinstance(value, (dict, list, tuple)):
        for item in value.items() if isinstance(value, dict) else value:
            yield from strings_in(item)


def decode(data):
    """The text in the data, or None if it is binary."""
    if data[:2] in (b"\xff\xfe", b"\xfe\xff") and not re.match(rb"(?s)(?:..)*?\0\0", data[:1024]):
        return data.decode("utf-16", "replace")
    if wide := re.match(rb"(\0?)(?:[\t-~]\0){100}", data):
        return data.decode("utf-16-be" if wide[1] else "utf-16-le", "replace")
    if len(re.findall(rb"[\0-\x08\x0e-\x1a\x1c-\x1f]", data[:8192])) > len(data[:8192]) / 100:
        return None
    return data.decode("utf-8", "replace")


DATA_URL = re.compile(r"data:[\w/+.;=-]*;base64,((?:[A-Za-z0-9+/]{4})+(?:[\w+/]{2,3}=+)?)(?![\w+/&%\\\r\n])")
UUENCODED = re.compile(r"(?ms)^begin \d{3} [^\n]+\n(.*?)^end\b")
# Formatting may split an address, so a text is searched without it too.
XML_FORMATTING = re.compile(r"</w:t></w:r><w:r\b.*?<w:t\b[^>]*>|</?(?:text:)?span\b[^>]*>")
RTF_FORMATTING = re.compile(r"\\[a-z]+-?\d* ?|[{}\r\n]")
RTF_PICTURE = re.compile(r"\\(?:jpeg|png)blip[^{}\s]*\s+((?:[\da-f]{2}\s*)+)\}")
RTF_BREAK = re.compile(r"\\(par|line|cell|tab)\b")


def read_text(data, name):
    text = decode(data)
    for index, match in enumerate(DATA_URL.finditer(text)):
        yield from read(base64.b64decode(match[1] + "=="), f"{name} > data URL {index}")
        text = text.replace(match[1], "")
    for index, match in enumerate(RTF_PICTURE.finditer(text)):
        yield from read(bytes.fromhex(match[1]), f"{name} > picture {index}")
        text = text.replace(match[1], "")
    for index, match in enumerate(UUENCODED.finditer(text)):
        yield from read(b"".join(map(binascii.a2b_uu, match[1].splitlines())), f"{name} > uuencoded {index}")
        text = text.replace(match[1], "")
    yield Part("text", name, text)
    if text.startswith("{\\rtf"):
        yield Part("same", f"{name}: braces", lambda: text.count("{") - text.count("}"))
        yield Part("searched", name, RTF_FORMATTING.sub("", RTF_BREAK.sub("\t", text)))
    elif re.match(r"\W?\s*[\[{]", text):
        yield Part("same", f"{name}: JSON", lambda: len(json.loads(data)))
    elif re.match(r"\W?\s*<", text):
        yield Part("same", f"{name}: XML", lambda: [node.tag for node in ElementTree.fromstring(data).iter()])
        yield Part("searched", name, XML_FORMATTING.sub("", text))


def read_mail(data, name):
    for index, part in enumerate(email.message_from_bytes(data).walk()):
        label = f"{name} > part {index}"
        words = [word for _, value in part.items() for word, _ in email.header.decode_header(value)]
        yield Part("searched", label, "\n".join([*strings_in(words), part.get_filename("")]))
        shape = (len(part), part.get_content_type(), len(part.defects))
        yield Part("same", f"{label}: headers", lambda shape=shape: shape)
        if not part.is_multipart():
            yield from read(part.get_payload(decode=True), label)


def references_in(workbook):
    """For each formula, the numbers of the sheets that it names."""
    formulas = (cell.value for sheet in workbook for row in sheet for cell in row if cell.data_type == "f")
    return [[workbook.sheetnames.index(name) for name in re.findall(r"'([^']+)'!", str(text))] for text in formulas]


def links_in(archive):
    """For each link from one entry to another, the number of the entry that it finds."""
    numbers = {name: number for number, name in enumerate(archive.namelist())}
    targets = (
        posixpath.normpath(posixpath.join(posixpath.dirname(name), unquote(link)))
        for name in numbers
        for link in re.findall(rb'(?:href|src|Target)="([^"#]+)', archive.read(name))
    )
    return [numbers[target] for target in targets if target in numbers]


def read_zip(data, name):
    archive = zipfile.ZipFile(io.BytesIO(data))
    yield Part("same", f"{name}: unzip -t", lambda: run_on(data, "unzip", "-tq", "-P", "", "FILE").returncode > 1)
    yield Part("same", f"{name}: distinct names", lambda: len(set(archive.namelist())))
    yield Part("text", f"{name}: unzip's names", run_on(data, "unzip", "-Z1", "FILE").stdout.decode("utf-8", "replace"))
    yield Part("same", f"{name}: Word", lambda: len(docx.Document(io.BytesIO(data)).paragraphs))
    yield Part("same", f"{name}: Excel", lambda: references_in(openpyxl.load_workbook(io.BytesIO(data))))
    yield Part("same", f"{name}: links", lambda: links_in(archive))
    yield Part("searched", name, archive.comment)
    for index, entry in enumerate(archive.infolist()):
        label = f"{name} > {entry.filename}"
        yield Part("text", f"{name}: name {index}", entry.filename)
        yield Part("searched", label, entry.comment + entry.extra)
        yield Part("same", f"{label}: time and mode", lambda entry=entry: (entry.date_time, entry.external_attr))
        yield from read(archive.read(entry), label)


def read_tar(data, name):
    yield Part("same", f"{name}: tar -t", lambda: run("tar", "-t", given=data).returncode)
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        for index, entry in enumerate(archive):
            label = f"{name} > {entry.name}"
            yield Part("text", f"{name}: names {index}", f"{entry.name} {entry.linkname} {entry.uname} {entry.gname}")
            yield Part("same", f"{label}: time and mode", lambda entry=entry: (entry.mtime, entry.mode, entry.type))
            if entry.isfile():
                yield from read(archive.extractfile(entry).read(), label)


def packed(unpack):
    def read_packed(data, name):
        yield Part("same", f"{name}: BGZF", lambda: data[12:14] == b"BC")
        yield from read(unpack(data), f"{name} > content")

    return read_packed


def read_pdf(data, name):
    yield Part("pages", name, data)
    yield Part("same", f"{name}: qpdf --check", lambda: run_on(data, "qpdf", "--check", "FILE").returncode == 2)
    objects = run_on(data, "qpdf", "--json", "--json-key=qpdf", "FILE").stdout.decode("utf-8", "replace")
    yield Part("searched", f"{name}: strings", "\n".join(strings_in(json.loads(objects or "[]", strict=False))))
    yield Part("searched", f"{name}: XMP", run("pdfinfo", "-meta", "-", given=data).stdout.decode("utf-8", "replace"))
    with tempfile.TemporaryDirectory() as folder:
        count = re.match(rb"\d*", run_on(data, "pdfdetach", "-list", "FILE").stdout)[0]
        for number in range(1, int(count or 0) + 1):
            path = Path(folder, str(number))
            run_on(data, "pdfdetach", "-save", str(number), "-o", path, "FILE")
            yield from read(path.read_bytes(), f"{name} > attachment {number}")


def read_ole(data, name):
    container = olefile.OleFileIO(io.BytesIO(data))
    yield Part("searched", name, data)
    for path in container.listdir():
        stream, label = container.openstream(path).read(), f"{name} > {'/'.join(path)}"
        # An attachment may be compressed, and a mask would then miss its addresses.
        yield from (
            read(stream, label) if reader_for(stream) in (read_zip, read_pdf) else [Part("masked", label, stream)]
        )


def read_font(data, name):
    font = TTFont(io.BytesIO(data))
    yield Part("same", f"{name}: checksums", lambda: TTFont(io.BytesIO(data), checkChecksums=2).ensureDecompiled())
    for tag in sorted(font.reader.keys()):
        # The table `head` holds the checksum of the whole file.
        yield Part("masked", f"{name}: {tag}", font.reader[tag][12 if tag == "head" else 0 :])


def read_tnef(data, name):
    yield Part("searched", name, data)
    yield Part("same", f"{name}: checksums", lambda: run("tnef", "--list", given=data).check_returncode())
    with tempfile.TemporaryDirectory() as folder:
        run("tnef", "--ignore-checksum", "--save-body", "--number-backups", "-C", folder, given=data)
        for path in sorted(Path(folder).iterdir()):
            yield from read(path.read_bytes(), f"{name} > {path.name}")


def read_der(data, name):
    yield Part("same", f"{name}: openssl", lambda: run("openssl", "asn1parse", "-inform", "DER", given=data).returncode)
    yield Part("masked", name, data)


def table(open_table):
    def read_table(data, name):
        content = open_table(pyarrow.BufferReader(data))
        yield Part("same", f"{name}: types", lambda: (content.schema.types, content.num_rows))
        yield Part("text", f"{name}: metadata", "\n".join(strings_in([content.schema.names, content.schema.metadata])))
        for index, column in enumerate(content.columns):
            if re.search("string|binary", str(column.type)):
                yield Part("text", f"{name}: column {index}", "\n".join(strings_in(column.to_pylist())))
            else:
                yield Part("same", f"{name}: column {index}", lambda column=column: repr(column.to_pylist()))

    return read_table


class Exiftool:
    """One process serves all files, since it takes longer to start than to read one."""

    process = None

    @classmethod
    def tags(cls, data):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        cls.process = cls.process or subprocess.Popen(["exiftool", "-stay_open", "True", "-@", "-"], **pipes)
        with on_disk(data) as path:
            cls.process.stdin.write(f"-a\n-u\n-e\n-S\n--System:all\n{path}\n-execute\n".encode())
            cls.process.stdin.flush()
            lines = iter(cls.process.stdout.readline, b"{ready}\n")
            return b"".join(lines).decode("utf-8", "replace").replace(path, "")

    @classmethod
    def stop(cls):
        if cls.process:
            cls.process.communicate(b"-stay_open\nFalse\n")


def pixels_of(data):
    return [frame.tobytes() for frame in ImageSequence.Iterator(Image.open(io.BytesIO(data)))]


def samples_of(data):
    decoded = run_on(data, "ffmpeg", "-v", "error", "-protocol_whitelist", "file", "-i", "FILE", "-f", "md5", "-")
    return decoded.stdout, decoded.stderr.count(b"\n")


def read_binary(data, name):
    tags = Exiftool.tags(data)
    if not re.search(r"(?m)^MIMEType: (image|audio|video|application/(dicom|postscript|vnd.adobe))", tags):
        yield Part("unknown", name, data)
        return
    yield Part("searched", name, data)
    yield Part("text", f"{name}: exiftool", tags)
    yield Part("same", f"{name}: Pillow", lambda: pixels_of(data))
    yield Part("same", f"{name}: pydicom", lambda: pydicom.dcmread(io.BytesIO(data)).PixelData)
    if re.search(r"(?m)^MIMEType: (audio|video)", tags):
        yield Part("same", f"{name}: mutagen", lambda: len(mutagen.File(io.BytesIO(data))))
        yield Part("same", f"{name}: ffmpeg", lambda: samples_of(data))


# The first row whose pattern matches the start of a file gives its reader.
READERS = [
    (rb"\x1f\x8b\x08", packed(gzip.decompress)),
    (rb"BZh\d1AY", packed(bz2.decompress)),
    (rb"\xfd7zXZ", packed(lzma.decompress)),
    (rb"\x28\xb5\x2f\xfd", packed(lambda data: run("zstd", "-d", given=data).stdout)),
    (rb".{257}ustar", read_tar),
    (rb"PK\x03\x04", read_zip),
    (rb"\xd0\xcf\x11\xe0", read_ole),
    (rb"\x78\x9f\x3e\x22", read_tnef),
    (rb"PAR1", table(pyarrow.parquet.read_table)),
    (rb"ARROW1", table(pyarrow.feather.read_table)),
    (rb"ORC[^ -~]", table(pyarrow.orc.read_table)),
    (rb"\0\x01\0\0\0|OTTO\0|wOF[F2]", read_font),
    (rb"\x30(?:\x80|\x82..)[\x06\x30]", read_der),
    (rb"(?i)(?:From [^\n]+\n)?(?:[\w-]+:[^\n]*\n(?:[ \t][^\n]*\n)*)*?(?:MIME-Version|Received|Message-ID):", read_mail),
    (rb"[^\0]*?%PDF-\d\.\d\s+[%\d]", read_pdf),
]


def reader_for(data):
    known = (reader for signature, reader in READERS if re.match(signature, data[:4096], re.DOTALL))
    if reader := next(known, None):
        return reader
    if decode(data) is not None:
        return read_text
    return read_zip if zipfile.is_zipfile(io.BytesIO(data)) else read_binary


def read(data, name):
    try:
        yield from reader_for(data)(data, name)
    except Exception as error:  # Each reader has errors of its own.
        failure = type(error)
        yield Part("same", f"{name}: unreadable ({error!r:.80})", lambda: failure)
        yield Part("text", name, text) if (text := decode(data)) else Part("unknown", name, data)
