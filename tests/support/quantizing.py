"""The quantization job's work, without Ray."""

from tiltyard.artifacts.sources import fetch, resolve
from tiltyard.quantization.architecture import read_architecture
from tiltyard.quantization.convert import convert
from tiltyard.quantization.job import run_step
from tiltyard.quantization.original import open_original
from tiltyard.quantization.recipes import Recipe


def in_this_process(spec, *_):
    for step in spec.steps:
        source = step.recipe.source
        run_step(step, [fetch(layer, spec.token_of(source)) for layer in source.layers], spec, False)


def converted(recipe, target, **options):
    target.mkdir(exist_ok=True)
    with open_original(
        recipe.source, [fetch(layer, None) for layer in recipe.source.layers], target.parent
    ) as original:
        convert(recipe, original, target, "cpu", **options)
    return target


def quantized(folder, scheme, target, **options):
    recipe = Recipe.of(resolve(str(folder), None, None), scheme, read_architecture(folder, "m").ignore)
    return converted(recipe, target, **options)
