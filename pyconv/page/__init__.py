"""The Python behind the page, which runs in its worker.

`workspace` receives the page's requests and hands each to a view: `filtering`, `lab`, `model` or
`console`. The other modules read what people give and draw what comes out.
"""
