"""Writes the inputs of bounds.js into the folder that the command line names."""

import gzip
import io
import os
import random
import subprocess
import sys
import tarfile
import zipfile
import zlib
from pathlib import Path

import pyarrow
import pyarrow.parquet

MIB = 2**20
SENTENCE = b"The tide turns. Write to wren@example.org"


def write_zip(name, mebibytes):
    block = b"2026-01-01,high water,06:12,4.1\n" * (MIB // 32)
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive, archive.open("tides.csv", "w") as entry:
        entry.writelines([block] * mebibytes + [SENTENCE])


def understated(archive):
    """The same zip file, in which both headers say that the entry has 100 bytes."""
    data = bytearray(archive)
    for offset in (22, data.rindex(b"PK\1\2") + 24):
        data[offset : offset + 4] = (100).to_bytes(4, "little")
    return data


def gzip_with(flag, field):
    packed = gzip.compress(SENTENCE)
    return packed[:3] + bytes([flag]) + packed[4:10] + field + b"\0" + packed[10:]


def pdf_of(pages=1, padding=()):
    """Each page has an address, and its content goes on with the blocks of `padding`."""
    packer = zlib.compressobj()
    content = (
        b"".join(map(packer.compress, [b"BT /F1 12 Tf 20 100 Td (%b) Tj ET" % SENTENCE, *padding])) + packer.flush()
    )
    kids = b" ".join(b"%d 0 R" % (4 + 2 * page) for page in range(pages))
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        b"<< /Type /Pages /Kids [%b] /Count %d /MediaBox [0 0 400 200] >>" % (kids, pages),
        b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ]
    for page in range(pages):
        resources = b"/Resources << /Font << /F1 3 0 R >> >>"
        objects.append(b"<< /Type /Page /Parent 2 0 R /Contents %d 0 R %b >>" % (5 + 2 * page, resources))
        objects.append(b"<< /Length %d /Filter /FlateDecode >>\nstream\n%b\nendstream" % (len(content), content))
    file, table = bytearray(b"%PDF-1.4\n"), b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(file)
        file += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    return (
        file + table + b"trailer\n<< /Size %d /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF\n" % (len(objects) + 1, len(file))
    )


def write_tarball(name, **files):
    with tarfile.open(name, "w:gz") as archive:
        for path, data in files.items():
            entry = tarfile.TarInfo(path)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))


def people(count):
    """Rows of about 100 bytes, of which one in a hundred holds an address."""
    notes = [f"{random.randbytes(40).hex()} {'wren@example.org' if row % 100 == 0 else ''}" for row in range(count)]
    return {"id": range(count), "note": notes}


def csv_of(rows):
    return "".join(f"{number},{note}\n" for number, note in zip(*rows.values())).encode()


os.chdir(sys.argv[1])
random.seed(9309)
Path("long-name.gz").write_bytes(gzip_with(0x08, b"a" * 20 * MIB))
Path("long-comment.gz").write_bytes(gzip_with(0x10, b"a" * 20 * MIB))
Path("short.gz").write_bytes(gzip.compress(SENTENCE))
write_zip("100.zip", 100)
write_zip("1000.zip", 1000)
Path("understated.zip").write_bytes(understated(Path("1000.zip").read_bytes()))
Path("inflating.pdf").write_bytes(pdf_of(padding=[b" " * MIB] * 1150))
Path("short.pdf").write_bytes(pdf_of(pages=10))
Path("slow.pdf").write_bytes(pdf_of(pages=2000))
write_tarball("paper.tar.gz", paper=pdf_of(), figure=random.randbytes(MIB // 2))
Path("people.csv").write_bytes(
    b"".join(b"%d,Ann Lee,ann.lee%d@example.org,2026\n" % (row, row) for row in range(46_000))
)
for megabytes in (10, 100):
    rows = people(megabytes * 10_000)
    pyarrow.parquet.write_table(pyarrow.table(rows), f"{megabytes}.parquet", row_group_size=100_000)
    subprocess.run(["zstd", "-q", "-o", f"{megabytes}.csv.zst"], input=csv_of(rows), check=True)
