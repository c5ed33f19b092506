"""An empty string stands for an absent value, which the schema's types do not say."""

from urllib.parse import parse_qsl, urlsplit

import schemathesis
from schemathesis.core.failures import AcceptedNegativeData

NOT_STRINGS = ["after", "before", "page_size", "attributes", "cost", "peek"]


def has_empty_value(fields):
    return isinstance(fields, dict) and any(fields.get(name) == "" for name in NOT_STRINGS)


@schemathesis.hook
def filter_failure(_context, failure, case, response):
    query = dict(parse_qsl(urlsplit(response.request.url).query, keep_blank_values=True))
    checks = case.body if isinstance(case.body, list) else [case.body]
    is_meant = any(map(has_empty_value, [query, *checks]))
    return not (isinstance(failure, AcceptedNegativeData) and is_meant)
