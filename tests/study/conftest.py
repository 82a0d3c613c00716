from support.studies import drawing, katas, no_drawing

__all__ = ["drawing", "katas", "no_drawing"]
