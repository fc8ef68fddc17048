"""The routes that people use."""

from strop.web.pages import compare, conversations, models, overview, releases, signing_in

ROUTERS = [page.router for page in (signing_in, overview, conversations, compare, releases, models)]
