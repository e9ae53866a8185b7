"""Find the columns from fit among those given at predict."""

from gputree.data.inputs import Input, Records


def align(data: Input, names: tuple[str, ...] | None, keys: tuple[str, ...] | None) -> Input:
    """The data with its columns in the order of fit, where ``names`` and ``keys`` are those of fit's input.

    Columns that cannot be told by name are left in their positions.
    """
    if names and data.names:
        return _select(data, names, data.names)
    if keys and data.keys and (set(keys) == set(data.keys) or keys[0][0] == data.keys[0][0] == "("):
        if keys != data.keys and data.keys == _positions(len(keys)) and not isinstance(data, Records):
            raise ValueError(
                "X's columns are named 0, 1, 2, ..., which fit saw in another order, so they may be names or "
                "mere positions. Put the columns in the order of fit, or pass an array."
            )
        return _select(data, keys, data.keys)
    if isinstance(data, Records):  # the order of a dict's keys means nothing
        if not (names or keys) and data.names:
            raise ValueError("The model has no column names, so X cannot be dicts keyed by name. Pass lists.")
        return _select(data, names or keys or _positions(data.shape[1]), data.names or data.keys or ())
    return data


def _positions(n_columns: int) -> tuple[str, ...]:
    return tuple(map(str, range(n_columns)))


def _select(data: Input, fitted: tuple[str, ...], given: tuple[str, ...]) -> Input:
    if fitted == given:
        return data
    if missing := set(fitted) - set(given):
        # scikit-learn's wording, which callers match on.
        message = "The feature names should match those that were passed during fit.\n"
        unseen = set(given) - set(fitted)
        for title, names in (("unseen at fit time", unseen), ("seen at fit time, yet now missing", missing)):
            if names:
                shown = sorted(names)[:20] + ["..."] * (len(names) > 20)
                message += f"Feature names {title}:\n" + "".join(f"- {name}\n" for name in shown)
        raise ValueError(message)
    positions = {name: j for j, name in enumerate(given)}
    return data.select([positions[name] for name in fitted])
