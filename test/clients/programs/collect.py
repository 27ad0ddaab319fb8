"""Prints each URL's body, or why there is none. Usage: collect.py urllib|requests|urllib3|aiohttp URL..."""
import ssl
import sys
import urllib.error
import urllib.request


def by_urllib(url):
    context = ssl.create_default_context()
    # This is the default from Python 3.13.
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    try:
        return urllib.request.urlopen(url, context=context).read().decode()
    except urllib.error.HTTPError as error:
        return error.read().decode()


def by_requests(url):
    import requests

    return requests.get(url).text


def by_urllib3(url):
    import urllib3

    return urllib3.PoolManager().request("GET", url).data.decode()


def by_aiohttp(url):
    import asyncio

    import aiohttp

    async def get():
        async with aiohttp.ClientSession() as session, session.get(url) as response:
            return await response.text()

    return asyncio.run(get())


for url in sys.argv[2:]:
    print(globals()[f"by_{sys.argv[1]}"](url))
