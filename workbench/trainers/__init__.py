"""Whatever turns training cases into predictions for the other cases."""
