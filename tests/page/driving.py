"""Drives the page through Playwright, and reads back what it shows."""

import base64
import contextlib
import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from tests.harness.launchers import Chromium

PATIENCE_MS = 120_000
FLAGS = (
    "--use-fake-device-for-media-stream",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)

expect.set_options(timeout=PATIENCE_MS / 2)

GIVE_FILES = """(target, [kind, files]) => {
  const transfer = new DataTransfer();
  for (const { name, mimeType, data } of files) {
    const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
    transfer.items.add(new File([bytes], name, { type: mimeType }));
  }
  const options = { bubbles: true, cancelable: true };
  target.dispatchEvent(
    kind === "drop"
      ? new DragEvent(kind, { ...options, dataTransfer: transfer })
      : new ClipboardEvent(kind, { ...options, clipboardData: transfer }),
  );
}"""

# The page is idle once nothing has been busy for a few frames in a row.
AWAIT_IDLE = """async (patience) => {
  const deadline = performance.now() + patience;
  for (let quiet = 0; quiet < 5; ) {
    await new Promise((resolve) => setTimeout(resolve, 30));
    quiet = document.querySelector("main").ariaBusy === "false" ? quiet + 1 : 0;
    if (performance.now() > deadline) throw new Error("the page stayed busy");
  }
}"""


@contextlib.contextmanager
def open_visitor(url, flags=()):
    """Yield a `Visitor` in a new Chromium, kept to loopback, whose camera is a test pattern."""
    with contextlib.closing(Chromium([*FLAGS, *flags])) as chromium:
        chromium.resume()
        permissions = ["camera", "clipboard-read", "clipboard-write"]
        yield Visitor(chromium.driver.new_page(permissions=permissions), url)


def make_file(name, data, mime_type="application/octet-stream"):
    return {"name": name, "mimeType": mime_type, "buffer": data}


def make_image_file(name, image, **options):
    """Save a PIL image in the format that its name gives."""
    kind = Image.registered_extensions()["." + name.rpartition(".")[2]]
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return make_file(name, buffer.getvalue(), Image.MIME[kind])


def make_array_file(name, *arrays, **named):
    buffer = io.BytesIO()
    (np.save if name.endswith(".npy") else np.savez)(buffer, *arrays, **named)
    return make_file(name, buffer.getvalue())


class Visitor:
    """One person's tab. `view` is the part of the page that is showing."""

    def __init__(self, page, url):
        self.page = page
        self.url = url
        self.errors = []
        self.view = page.locator(".view:not([hidden])")
        self.message = self.view.locator(".message")
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: self.errors.append(str(error)))

    def visit(self, fragment=""):
        self.page.goto(self.url + fragment)
        self.wait()

    def open_view(self, title):
        self.page.get_by_role("link", name=title, exact=True).click()
        self.wait()

    def wait(self):
        self.page.evaluate(AWAIT_IDLE, PATIENCE_MS)

    def field(self, name):
        return self.view.locator(f"[name={name}]")

    def set(self, **settings):
        """Change fields as a person would, and wait for what that starts."""
        for name, value in settings.items():
            field = self.field(name)
            if isinstance(value, bool):
                field.set_checked(value)
            elif field.evaluate("field => field.tagName") == "SELECT":
                field.select_option(value)
            else:
                field.fill(value)
                field.blur()
        self.wait()

    def press(self, title):
        self.page.get_by_role("button", name=title, exact=True).click()
        self.wait()

    def pick(self, slot, *files):
        self.view.locator(f"[data-slot={slot}] input").set_input_files(files)
        self.wait()

    def drop(self, *files, kind="drop"):
        """Drop files on the view, or with kind="paste", paste them."""
        encoded = [
            {**file, "buffer": None, "data": base64.b64encode(file["buffer"]).decode()}
            for file in files
        ]
        self.view.evaluate(GIVE_FILES, [kind, encoded])
        self.wait()

    def download(self, title):
        """Press a button, and return the name and the contents of the file that it saves."""
        with self.page.expect_download() as saved:
            self.page.get_by_role("button", name=title, exact=True).click()
        return saved.value.suggested_filename, io.BytesIO(saved.value.path().read_bytes())

    def read_canvas(self, selector):
        address = self.page.locator(selector).first.evaluate("canvas => canvas.toDataURL()")
        return np.asarray(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))))

    def read_table(self, selector):
        rows = self.page.locator(f"{selector} tbody tr")
        return rows.evaluate_all("rows => rows.map((r) => [...r.cells].map((c) => c.textContent))")

    def read_clipboard(self):
        return self.page.evaluate("navigator.clipboard.readText()")

    def count_draws(self):
        """Ask the page's worker how many WebGL draws it has made."""
        return self.page.evaluate(
            """async () => {
              const { engine } = await import("./js/engine.js");
              return (await engine.run("device.describe")).draws;
            }"""
        )
