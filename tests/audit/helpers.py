import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd

HOSTILE = '<script>alert(1)</script>"><img src=x onerror=alert(1)>{{7*7}}'


def goods(n, random=np.random):
    size = random.lognormal(3, 1, n)
    return pd.DataFrame(
        {
            "size": size,
            "price": (size * random.lognormal(2, 1, n)).round(2),
            "stock": random.poisson(400, n),
            "age": random.uniform(0, 900, n),
            "colour": random.choice(["red", "green", "blue"], n),
        }
    )


class Page(HTMLParser):
    """A report as a browser would take it: its tags, its text, and the text in its pictures."""

    def __init__(self, path):
        super().__init__()
        self.source, self.tags, self.attributes, self.pieces = path.read_text("utf-8"), set(), [], []
        self.feed(self.source)
        self.text = " ".join("".join(self.pieces).split())
        sources = [value for name, value in self.attributes if name == "src"]
        prefix = "data:image/svg+xml;base64,"
        assert all(source.startswith(prefix) for source in sources)
        self.pictures = [ElementTree.fromstring(base64.b64decode(source[len(prefix) :])) for source in sources]
        self.labels = [text.text for picture in self.pictures for text in picture.findall(".//{*}text")]

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.pieces.append(data)

    def assert_inert(self, key):
        assert not self.tags & {"script", "link", "iframe", "object", "a"}
        assert not [name for name, _ in self.attributes if name.startswith("on")]
        assert "http:" not in self.source
        assert "https:" not in self.source
        assert not [picture for picture in self.pictures if picture.findall(".//{*}script")]
        assert key._secret.hex() not in self.source
        assert key.fingerprint in self.text
