"""A request takes about a millisecond of CPU, framework and all, and awaits once."""
import asyncio
import os

from fastapi import FastAPI

app = FastAPI()
TERMS = int(os.environ.get("TERMS", "0"))


@app.get("/item")
async def item() -> dict[str, int]:
    answer = asyncio.get_running_loop().create_future()
    asyncio.get_running_loop().call_soon(answer.set_result, TERMS)
    return {"sum": sum(term * term for term in range(await answer))}
