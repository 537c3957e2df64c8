"""ASGI middleware for the limits that Streamlit has no option for."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dynalens.app.server.context import SERVER
from dynalens.app.server.sessions import Session
from dynalens.app.server.streamlit_compat import UPLOAD_PATH_PATTERN

MAX_TOTAL_UPLOAD_MEGABYTES = 1536  # of all sessions
MULTIPART_OVERHEAD_BYTES = 2**20
# The browser contacts no other host, whatever a library or a link requests.
CONTENT_SECURITY_POLICY = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'"


def add_content_security_policy(app: ASGIApp) -> ASGIApp:
    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Content-Security-Policy"] = CONTENT_SECURITY_POLICY
            await send(message)

        await app(scope, receive, send_with_policy)

    return handle_request


def limit_upload_size(app: ASGIApp) -> ASGIApp:
    """Streamlit limits each file, but reads any number of files into memory before a page can reject one."""

    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        match = scope.get("method") in ("PUT", "DELETE") and UPLOAD_PATH_PATTERN.search(scope["path"])
        if not (match and (session := SERVER.sessions.get(match["session_id"]))):
            return await app(scope, receive, send)  # Streamlit rejects an upload for an unknown session
        file_id = match["file_id"]
        if scope["method"] == "DELETE":
            session.pending_upload_bytes.pop(file_id, None)
            return await app(scope, receive, send)

        size_bytes = int(Headers(scope=scope).get("Content-Length", session.max_pending_bytes))
        if error_message := _describe_exceeded_limit(session, size_bytes):
            # Store an empty file and report success, since a page is not notified of a failed upload.
            while (await receive()).get("more_body"):
                pass
            session.upload_errors[file_id] = error_message
            session.release_upload(file_id)
            return await Response(status_code=204)(scope, receive, send)

        session.pending_upload_bytes[file_id] = size_bytes
        is_stored = False

        async def send_and_record_status(message: Message) -> None:
            nonlocal is_stored
            is_stored |= message.get("status") == 204
            await send(message)

        try:
            await app(scope, receive, send_and_record_status)
        finally:
            if not is_stored:
                session.pending_upload_bytes.pop(file_id, None)

    return handle_request


def _describe_exceeded_limit(session: Session, size_bytes: int) -> str | None:
    pending_bytes = sum(session.pending_upload_bytes.copy().values())
    if pending_bytes + size_bytes > session.max_pending_bytes + MULTIPART_OVERHEAD_BYTES:
        return f"The upload has more than {session.max_pending_bytes // 2**20:,} MB at once, the limit."
    total_bytes = sum(other.upload_bytes for other in SERVER.sessions.copy().values())
    if total_bytes + size_bytes > MAX_TOTAL_UPLOAD_MEGABYTES * 2**20:
        return f"This server holds {MAX_TOTAL_UPLOAD_MEGABYTES:,} MB of uploads, its limit. Try again later."
    return None
