import unittest

from app import route
from store import Store

URL = "https://wiki.invalid/page"


class Routes(unittest.TestCase):
    def setUp(self):
        self.store = Store(":memory:")
        self.code = self.store.add(URL, "author", 1)

    def test_a_link_redirects(self):
        _, headers, _ = route(self.store, "GET", "/" + self.code, None, {})
        self.assertEqual(headers, [("Location", URL)])

    def test_the_owner_deletes_a_link(self):
        route(self.store, "DELETE", "/" + self.code, "author", {})
        self.assertIsNone(self.store.resolve(self.code))
