"""What a card says of a number: its measurement or, for a `normal` or `poisson` attribute, what to expect."""

from collections.abc import Sequence

import numpy as np

from prmkb.base.arrays import places
from prmkb.engine.pipeline import Pipeline
from prmkb.errors import PrmkbError
from prmkb.results.style import span_text
from prmkb.serving.page.scene import Scene
from prmkb.tasks.beliefs import Beliefs, ranks_of


def number_texts(scene: Scene, beliefs: Beliefs, shown: Sequence[int]) -> dict[int, str]:
    """Return a text for each of some rows that is numeric, or has intervals and was measured."""
    catalog, is_known = scene.catalog, beliefs.is_known
    rows = [
        row
        for row in shown
        if catalog.attribute_numeric[beliefs.attribute[row]]
        or (is_known[row] and catalog.type_of(beliefs.attribute[row]).intervals)
    ]
    if not rows:
        return {}
    every = scene.structure(beliefs.components).variables
    every = every[np.argsort(ranks_of(every.instance, every.attribute))]
    variables = every[places(ranks_of(every.instance, every.attribute), beliefs.rank[rows])]
    pipeline = Pipeline(scene.snapshot, scene.query)
    variables.variable = pipeline.timeframe.keys_at(variables, scene.step)
    measurements, texts = pipeline.measurements(), {}
    values = measurements.values(variables.variable).tolist()
    for k, (row, value) in enumerate(zip(rows, values, strict=True)):
        attribute = int(beliefs.attribute[row])
        if is_known[row] and not np.isnan(value):
            texts[row] = f"{value:.12g}"
        elif catalog.attribute_numeric[attribute]:
            weights = beliefs.now.probs[None, beliefs.bounds[row] : beliefs.bounds[row + 1]]
            try:
                (summary,) = measurements.components(attribute, variables[k : k + 1]).summary(weights)
            except PrmkbError:
                texts[row] = "an input is blank"
            else:
                _, _, low, _, high = summary
                texts[row] = f"{'' if beliefs.now.exact else '≈'}90%: {span_text(low, high, 4)}"
    return texts
