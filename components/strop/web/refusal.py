"""An error as a client sees it, in the shape that its own library reads."""

from http import HTTPStatus

from starlette.responses import JSONResponse


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def error_body(path: str, status: int, message: str) -> dict[str, object]:
    if path.startswith("/api/"):
        return {"error": message}
    kind = "server_error" if status >= HTTPStatus.INTERNAL_SERVER_ERROR else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def error_response(path: str, status: int, message: str) -> JSONResponse:
    headers = {"retry-after": "1"} if status in (429, 503) else None
    return JSONResponse(error_body(path, status, message), status, headers)
