"""The descent explorer: a lesson in gradient descent, on the user's own table or function.

Python describes the problem (`table` with `columns`, or `function`) and the user's run (`record`).
`markup` puts that description in the page, with the scripts that take the steps and draw them.
It lists the scripts in the order in which to read them.
"""

from kaiki.report.lesson.function import function_lesson
from kaiki.report.lesson.table import table_lesson

__all__ = ["function_lesson", "table_lesson"]
