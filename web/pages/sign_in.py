"""Ask a browser for the token."""

import re

from starlette.responses import Response

from tracegrade.web.guard import SIGN_IN, Doorkeeper
from tracegrade.web.visit import FieldsError, Visit, get, post


def form(visit: Visit) -> Response:
    return visit.render("sign_in.html")


def sign_in(visit: Visit) -> Response:
    doorkeeper: Doorkeeper = visit.request.app.state.doorkeeper
    if not doorkeeper.accepts(f"Bearer {visit.text('token')}"):
        raise FieldsError("You are not signed in.", {"token": ["That is not the token."]})
    wanted = visit.query.get("next", "")
    response = visit.go(wanted if re.match(r"/\w", wanted) else "/")
    doorkeeper.let_in(visit.request, response)
    return response


ROUTES = [get(SIGN_IN, form), post(SIGN_IN, sign_in)]
