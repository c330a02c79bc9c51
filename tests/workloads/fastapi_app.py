"""/report blocks the event loop, /item suffers from that, and /sync misses a cache at times."""

import asyncio
import hashlib
import itertools
import time

from fastapi import FastAPI

app = FastAPI()
lookups = itertools.count()


def render_report():
    return hashlib.pbkdf2_hmac("sha256", b"x", b"y", 400_000).hex()


def fetch_from_store():
    time.sleep(0.2)


@app.get("/item")
async def item():
    await asyncio.sleep(0.002)
    return {"ok": 1}


@app.get("/report")
async def report():
    return {"r": render_report()}


@app.get("/sync")
def lookup():
    if next(lookups) % 10 == 0:
        fetch_from_store()
    return {"v": sum(range(50_000))}
