from enum import Enum

Direction = Enum("Direction", "AS_IS INPUT OUTPUT")
Bias = Enum("Bias", "AS_IS DISABLED PULL_UP PULL_DOWN")
Edge = Enum("Edge", "NONE FALLING BOTH")


class Value(Enum):
    INACTIVE = 0
    ACTIVE = 1

    def __bool__(self):
        return self is Value.ACTIVE
