"""An empty string stands for an absent value. The schema says so in words, but not in its types."""

import schemathesis


def has_empty_value(fields, names):
    return isinstance(fields, dict) and any(fields.get(name) == "" for name in names)


@schemathesis.hook
def filter_case(_context, case):
    checks = case.body if isinstance(case.body, list) else [case.body]
    return not (
        has_empty_value(case.query, ["after", "before", "page_size"])
        or any(has_empty_value(check, ["attributes", "cost", "peek"]) for check in checks)
    )
