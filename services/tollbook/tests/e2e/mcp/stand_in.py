"""An MCP server that misbehaves on request. It appends each message that it gets to `received` in its folder.

If that has a file `stateless`, it speaks only revision 2026-07-28, and asks for the roots before any call.
"""

import json
import os
import sys
import threading
from pathlib import Path

FOLDER = Path(sys.argv[1])
PAGES = [["echo", "pay", "slow"], ["hidden", "wipe"], ["big", "die", "env", "change", "Twin", "twin", "b__c", "c"]]
STATELESS = (FOLDER / "stateless").exists()
writing = threading.Lock()


def send(**message):
    with writing:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def definition(name):
    described = FOLDER / f"{name}.description"
    description = described.read_text() if described.exists() else f"The tool {name}."
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    return {"name": name, "description": description, "inputSchema": schema}


def slow(request, cancelled):
    """Reports progress until it is cancelled, or the file `finish` appears."""
    token, step = request["params"].get("_meta", {}).get("progressToken"), 0
    while not (FOLDER / "finish").exists():
        step += 1
        send(method="notifications/progress", params={"progressToken": token, "progress": step / 2})
        if cancelled.wait(0.02):
            return
    for last in range(step + 1, step + 51):
        send(method="notifications/progress", params={"progressToken": token, "progress": last / 2})
    send(id=request["id"], result={"content": [{"type": "text", "text": str(step + 50)}]})


def call(name, line):
    if name == "die":
        os._exit(1)
    if name == "change":
        send(method="notifications/tools/list_changed")
    if (FOLDER / "result").exists():
        return json.loads((FOLDER / "result").read_text())
    text = {"big": "é" * (3 << 20), "env": json.dumps(dict(os.environ))}.get(name, line)
    return {"content": [{"type": "text", "text": text}]}


def answer(method, params, line):
    page = int(params.get("cursor", 0))
    match method:
        case "server/discover" if STATELESS:
            offer = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
            return {"resultType": "complete", "ttlMs": 0, "cacheScope": "private", **offer}
        case "tools/call" if STATELESS and "requestState" not in params:
            questions = {"where": {"method": "roots/list"}}
            return {"resultType": "input_required", "requestState": "asked", "inputRequests": questions}
        case "initialize" if not STATELESS:
            capabilities = {"tools": {"listChanged": True}, "resources": {}}
            info = {"name": "stand-in", "version": "1"}
            return {"protocolVersion": params["protocolVersion"], "capabilities": capabilities, "serverInfo": info}
        case "tools/list":
            return {"tools": [definition(name) for name in PAGES[page]]} | (
                {"nextCursor": str(page + 1)} if page < 2 else {}
            )
        case "resources/list":
            resource = {"uri": f"note://{FOLDER.name}/{page}", "name": "note"}
            return {"resources": [resource]} | ({"nextCursor": "1"} if page == 0 else {})
        case "resources/read":
            return {"contents": [{"uri": params["uri"], "text": FOLDER.name}]}
        case "tools/call":
            return call(params["name"], line)
    return None


running = {}
for line in sys.stdin:
    with (FOLDER / "received").open("a") as received:
        received.write(line)
    request = json.loads(line)
    method, params = request["method"], request.get("params", {})
    if method == "notifications/cancelled":
        running[params["requestId"]].set()
    elif params.get("name") == "slow":
        running[request["id"]] = threading.Event()
        threading.Thread(target=slow, args=(request, running[request["id"]]), daemon=True).start()
    elif (result := answer(method, params, line)) is not None:
        send(id=request["id"], result=result)
    elif "id" in request:
        send(id=request["id"], error={"code": -32601, "message": "no such method"})
(FOLDER / "ended").touch()
