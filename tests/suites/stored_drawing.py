import shapes


def test_drawing(roundtrip):
    roundtrip.stored(shapes.Drawing(), "drawing", use=lambda each: each.shapes[0].diameter())
