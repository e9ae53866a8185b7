"""Between a ``FitRecord`` and the private attributes that stand for it in the stored form."""

from gputree.data import Schema
from gputree.model.fitted import Attributes, FitRecord, Parameters, recorded
from gputree.storage.state import expect
from gputree.storage.values import is_same


def stored_record(record: FitRecord, parameters: Parameters) -> Attributes:
    """Of the fit's parameters, only those are stored that differ from the present ``parameters``."""
    stored: Attributes = {}
    if changed := {
        name: value
        for name, value in record.parameters.items()
        if value is not parameters.get(name) and not is_same(value, parameters.get(name))
    }:
        stored["_fitted_with_"] = changed
    if record.bags:
        stored["_bags_"] = list(record.bags)
    if record.seed is not None:
        fixed = {"learning_rate": record.parameters["learning_rate"]}
        stored |= {"_link_": record.link, "_seed_": record.seed, "_fixed_": fixed}
    return stored


def pop_record(schema: Schema, parameters: Parameters, attributes: Attributes) -> FitRecord:
    """The inverse of ``stored_record``. It leaves only the public attributes in ``attributes``."""
    used = recorded({**parameters, **attributes.pop("_fitted_with_", {})})
    if "_fixed_" not in attributes:
        return FitRecord(schema, used, bags=attributes.pop("_bags_", ()))
    fixed = attributes.pop("_fixed_")
    expect("learning_rate" in fixed, "_fixed_ has no learning_rate")
    return FitRecord(schema, {**used, **fixed}, attributes.pop("_link_"), attributes.pop("_seed_"))
