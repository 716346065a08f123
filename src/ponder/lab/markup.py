"""HTML and SVG as trees, in which a string can only be text."""

from xml.etree.ElementTree import Element

from ponder.core.terminal import plain


def element(tag: str, *children: Element | str, **attributes: object) -> Element:
    """`class_` gives `class`, and `text_anchor` gives `text-anchor`."""
    made = Element(tag, {name.rstrip("_").replace("_", "-"): str(value) for name, value in attributes.items()})
    for child in children:
        if not isinstance(child, str):
            made.append(child)
        elif len(made):
            made[-1].tail = (made[-1].tail or "") + plain(child)
        else:
            made.text = (made.text or "") + plain(child)
    return made
