"""Finds addresses, and compares texts apart from them. It is plain on purpose, and shares no rule with gated-fetch."""

import html
import re
from collections import Counter
from urllib.parse import unquote

# Endings that are also those of files or of names in code, such as `py` and `data`, are left out.
ENDINGS = """com org net edu gov mil int info biz io ai co dev me tech email eu us uk ie de fr it es pt nl be ch at se no dk
    fi pl cz hu gr tr ru ua jp cn kr in au nz ca br mx ar za il tw hk sg"""
DOMAIN = re.compile(rf"(?i)@(?:[a-z0-9-]+\.)*[a-z0-9-]{{2,}}\.(?:{'|'.join(ENDINGS.split())})(?![\w(-]|\.\w|:/)")
LOCAL_PART = re.compile(r"(?ai)[a-z0-9](?:[\w.+-]*[\w}])?$")
# What the manual says is kept: a login in a URL or a command, a handle, a git remote and the name of a cipher.
# A variable, as in `${user}@example.org`, is nobody's address either.
KEPT = re.compile(
    r"(?:(?:/|\\u002F){2}[^\s/@]*|@[\w.]+|\bgit|\b(?:ssh|scp|sftp|rsync)\b.*|\$\{\w+\})@[^@]*$|@(?:open|lib)ssh\.\w+$"
)

STAND_IN = re.compile(r"email-withheld(?:-[0-9a-f]+)?|\w?\*{3,}(?:\.\w+)?")
AT_SIGN = re.compile(
    r"[@＠]|%(?:25)?40|&(?:amp;)?(?:#0*64|#x0*40|commat);?|\\(?:u00|x|')40|=40|E<64>|data-cfemail|email-protection#"
    r"|(?<![a-z])(?:at|arroba)(?![a-z])|\(a?\)",
    re.IGNORECASE,
)
# How far an address may reach from its at sign: a word or a group before it, and a domain after it.
GROUP = r'[{\[(][^{}]{1,250}[}\])]|"[^"]{1,64}"'
DOTTED = r"\S*(?:(?:\s+\W?(?:dot|!|\.)\W?\s+|(?<=[.=-])\s+)\S+)*"
BESIDE = r"\s*[\W_]?\s*"
BEFORE = re.compile(rf"(?i)(?:{GROUP}|(?:[\w.-]+, )*{DOTTED}){BESIDE}$")
AFTER = re.compile(rf"(?i){BESIDE}{DOTTED}")


def find_addresses(content):
    """The plain addresses in a text, or in the strings of binary data, where short ones come about by chance."""
    if isinstance(content, bytes):
        text = content.decode("latin-1")
        wide = re.sub(r"\0(?=[^\0]\0)|(?<=\0[^\0])\0", "", text) if "@\0" in text else ""
        return [found for found in find_addresses(f"{text}\n{wide}") if len(found) >= 12]
    text = unquote(html.unescape(content)) if re.search("%40|&#|&commat", content) else content
    found = []
    for domain in DOMAIN.finditer(text):
        before = text[max(0, domain.start() - 80) : domain.start()]
        if (local := LOCAL_PART.search(before)) and not KEPT.search(before + domain[0]):
            found.append(local[0] + domain[0])
    return found


def near_at_signs(text):
    """All of a text that could be part of an address, however it is spelt."""
    spans = []
    for at in AT_SIGN.finditer(text):
        before = BEFORE.search(text, max(0, at.start() - 260), at.start())
        spans.append(text[before.start() : AFTER.match(text, at.end(), at.end() + 260).end()])
    return "\n".join(spans)


def words(text):
    return Counter(re.findall(r"[^\W_]+|\S", text))


def letters(text):
    return Counter(re.findall(r"\S", text))


def changed_lines(before, after):
    old, new = Counter(before.splitlines()), Counter(after.splitlines())
    return "\n".join((old - new).elements()), "\n".join((new - old).elements())


def difference(before, after, count=words):
    """What a text lost or gained that is neither part of an address nor a stand-in."""
    old, new = changed_lines(before, after)
    rest = count(STAND_IN.sub(" ", new))
    lost = count(STAND_IN.sub(" ", old)) - rest - count(near_at_signs(old))
    # A stand-in may cut a word in two.
    gained = [word for word in rest - count(old) if word not in old]
    return " ".join(f"{verb} {list(them)[:12]}" for verb, them in (("lost", lost), ("gained", gained)) if them)


def first_change(before, after):
    """The first line that changed, around the change."""
    old, new = changed_lines(before, after)
    at = next((index for index, pair in enumerate(zip(old, new)) if pair[0] != pair[1]), 0)
    return old[max(0, at - 30) : at + 60]
