"""The sign-in form, and signing out."""

import re
import secrets

from fastapi import APIRouter, Request
from starlette.responses import RedirectResponse, Response

from strop.errors import InputError
from strop.web import sign_ins
from strop.web.credentials import password as homes_password
from strop.web.pages.frame import Frame
from strop.web.pages.rendering import html
from strop.web.pages.visit import Typed
from strop.web.service import Running

router = APIRouter()
OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")


@router.get("/sign-in")
def show_form(then: str = "/", left: bool = False) -> Response:
    return html("sign_in", Frame(), then=then, name="", problem="", left=left)


@router.post("/sign-in")
def sign_in(
    request: Request,
    service: Running,
    name: Typed = "",
    password: Typed = "",
    pen: Typed = "",
    then: str = "/",
) -> Response:
    settings = service.store.settings
    try:
        # A password that is copied from a terminal often brings a space along.
        right = homes_password(settings).strip().encode()
        if not secrets.compare_digest(password.strip().encode(), right):
            raise InputError("That is not the password.")
        cookie = sign_ins.sign_in(service.store, name, pen)
    except InputError as error:
        return html("sign_in", Frame(), 401, then=then, name=name, problem=str(error), left=False)
    response = RedirectResponse(then if OWN_PAGE.fullmatch(then) else "/", 303)
    response.set_cookie(
        sign_ins.cookie_name(settings),
        cookie,
        max_age=sign_ins.DAYS * 86_400,
        httponly=True,
        secure=request.url.scheme == "https",
    )
    return response


@router.post("/sign-out")
def sign_out(request: Request, service: Running) -> Response:
    name = sign_ins.cookie_name(service.store.settings)
    sign_ins.sign_out(service.store, request.cookies.get(name, ""))
    response = RedirectResponse("/sign-in?left=1", 303)
    response.delete_cookie(name)
    return response
