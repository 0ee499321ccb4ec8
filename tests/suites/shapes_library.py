"""A small library, whose releases the tests make by editing this text."""


class Circle:
    def __init__(self):
        self.radius, self.colour, self.tags = 2.0, "red", {"round": True}

    def diameter(self):
        return self.radius * 2


class Drawing:
    def __init__(self):
        self.shapes = [Circle()]
