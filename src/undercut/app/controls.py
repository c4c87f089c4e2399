"""Each option as a question in plain words, with the kind of control that answers it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from undercut.app.workspace import IGNORE, PRICES
from undercut.audit.options import MAX_RADIUS_KM
from undercut.audit.watch.constants import LONGEST_TERM_WEEKS, TERM_WEEKS

Widget = Literal[
    "column", "columns", "switch", "choice", "choices", "text", "number", "day", "days", "conditions", "file"
]
Choices = Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Control:
    widget: Widget
    label: str
    question: str = ""
    choices: Choices = ()
    """Values and their wording, where they do not come from the files."""
    unset: str = ""
    """The wording of no answer."""
    bounds: tuple[float, float, str] | None = None
    """For a number: the least, the most and the step."""


_ENCODINGS = (
    ("utf-8", "Unicode (UTF-8)"),
    ("cp1252", "Western European"),
    ("cp1250", "Central European"),
    ("cp1251", "Cyrillic"),
    ("cp1253", "Greek"),
    ("cp1254", "Turkish"),
    ("cp1255", "Hebrew"),
    ("cp1256", "Arabic"),
    ("cp1257", "Baltic"),
    ("cp932", "Japanese"),
    ("gb18030", "Simplified Chinese"),
    ("big5", "Traditional Chinese"),
    ("cp949", "Korean"),
)
_ORDERS = (
    ("dmy", "Day first: 03/04 is 3 April"),
    ("mdy", "Month first: 03/04 is 4 March"),
    ("ymd", "Year first: 24-03-04 is 4 March 2024"),
)
_MARKS = (("point", "A point: 1,234 is over a thousand"), ("comma", "A comma: 1,234 is a little over one"))
_HOURS = (("first", "The first, in summer time"), ("second", "The second, in winter time"))
AUTOMATIC = "Let Undercut work it out"

MAIN_COLUMNS = {
    "time": Control("column", "Time", "Which column says when each price was set or seen?"),
    "seller": Control("column", "Seller", "Which column tells outlets apart? Prefer an id or address."),
    "price": Control("columns", "Price", "Which column holds the price?"),
    "product": Control(
        "column", "Product", "Which column says what was sold? Only like is compared with like."
    ),
    "market": Control("column", "Market", "Which column says where sellers compete, such as a town?"),
    "owner": Control("column", "Owner", "Which column names each seller's firm, such as its brand?"),
}
DATES_AND_NUMBERS = {
    "timezone": Control("choice", "Time zone", "Where were the clocks that gave these times?", unset="UTC"),
    "date_order": Control("choice", "Order of dates", "How are the dates written?", _ORDERS, AUTOMATIC),
    "repeated_hour": Control(
        "choice",
        "Repeated hour",
        "When clocks go back, an hour comes twice. Which is meant?",
        _HOURS,
        AUTOMATIC,
    ),
    "decimal": Control("choice", "Decimal mark", "What comes before the decimals?", _MARKS, AUTOMATIC),
}
LAYOUT = {
    "fill_down": Control("switch", "Blank means as above", "A blank cell repeats the one above it."),
    "wide": Control("switch", "A column for each seller", "Each seller's prices have their own column."),
    "seller_from_filename": Control(
        "switch", "A file for each seller", "Each file is named after its seller."
    ),
    "seller_name": Control("text", "One seller", "If all the rows are one seller's, what is its name?"),
    "time_from_filename": Control("switch", "A file for each day", "Each is named after its day or hour."),
    "sheet": Control("choices", "Sheet", "Which sheets of the workbook hold the data?"),
    "columns": Control(
        "text", "Column names", "If the file has no header, name its columns in order, with commas between."
    ),
    "encoding": Control(
        "choice", "Alphabet", "If names look garbled, how was the text saved?", _ENCODINGS, AUTOMATIC
    ),
}
ROWS = {
    "only": Control("conditions", "Keep only", "Keep only the rows that have this value in this column."),
    "independent": Control("choices", "Not one firm", "Which of these owners means “no common owner”?"),
    "ignore_case": Control("switch", "Ignore capitals", "SYDNEY and Sydney are one market."),
    "keep_outliers": Control("switch", "Keep odd prices", "Keep those that look like errors, such as 9999."),
}
OTHER_COLUMNS = {
    "label": Control("column", "Name to show", "Which column has a friendlier name for each seller?"),
    "cost": Control("column", "Cost", "Which column holds the cost of a unit?"),
    "quantity": Control("column", "Quantity", "Which column holds the number of units sold?"),
    "dispersion": Control("column", "Spread", "For averages: the standard deviation over the mean price."),
    "control": Control("columns", "Shifts demand", "Which columns move sales, such as a promotion?"),
    "instrument": Control("columns", "Shifts cost", "Which columns move costs, but not demand?"),
}
EXHIBITS = {
    "event": Control(
        "day", "Day of an event", "Such as a law or a merger. Compares pricing before and after."
    ),
    "event_markets": Control(
        "choices",
        "Markets that it touched",
        "Tick none if it touched all. With “Compare markets”, the others show what happened anyway.",
    ),
    "area": Control(
        "column", "Area", "Which column groups the outlets whose prices rise in rounds?", unset=AUTOMATIC
    ),
    "matter": Control("text", "Matter", "The name of the case, printed under the report's title."),
    "author": Control("text", "Prepared by", "Printed beside it."),
    "unit": Control("text", "Unit of the prices", "Such as “cents a litre”, for charts and amounts."),
    "report": Control(
        "choice",
        "Workbook",
        "Every table in one Excel file. It makes a large audit slower.",
        (("html,pdf,xlsx", "Make one"),),
        "None",
    ),
}
QUESTION = EXHIBITS | {
    "client": Control("choice", "My firm", "Only its own pairs are judged.", unset="Choose a firm"),
    "radius": Control(
        "number",
        "Distance to rivals",
        "In kilometres. Sellers this near each other are rivals, in place of named markets.",
        bounds=(0.01, MAX_RADIUS_KM, "any"),
    ),
    "start": Control("day", "First day"),
    "end": Control("day", "Last day"),
    "reference": Control("days", "Competitive period", "A period in which you know that the firms competed."),
    "peers": Control("switch", "Compare markets", "Compare each market's price level with the others'."),
    "term": Control(
        "number",
        "Weeks to watch",
        f"{TERM_WEEKS} if left blank. A longer watch needs more evidence for an alarm.",
        bounds=(2, LONGEST_TERM_WEEKS, "1"),
    ),
    "sign": Control("switch", "Sign each week's report", "With this app's key, to show who issued it."),
}
ABOUT_ONE_FILE = ("date_order", "decimal", "repeated_hour", "columns", "encoding")
"""Nothing in another file could show that one of these answers was wrong for it."""
WATCH_ONLY = ("term", "sign")
FILES = {
    PRICES: Control("file", "Prices"),
    "sellers": Control("file", "List of sellers", "A row for each seller, with its owner, market or place."),
    "products": Control("file", "List of products", "Rivals' names for one thing. Columns: product, item."),
    "costs": Control("file", "Costs", "Columns: time, cost."),
    "deflator": Control("file", "Price index", "To take out inflation. Columns: time, index."),
    "taxes": Control("file", "Taxes", "Columns: time, and duty or rate."),
    "vendors": Control("file", "Pricing vendors", "Who uses whose software. Columns: seller, vendor, start."),
    "decisions": Control(
        "file", "Price recommendations", "Columns: time, seller, previous_price, recommended_price, accepted."
    ),
    "features": Control("file", "Pricing model's inputs", "Columns: seller, name."),
    IGNORE: Control("file", "Not used"),
}
VERIFYING = {
    "key": Control("file", "Signer's key"),
    "head": Control(
        "text",
        "Hash noted earlier",
        "The hash of the result's entry in the log, if you were given it separately.",
    ),
}
GROUPS = {
    "Dates and numbers": DATES_AND_NUMBERS,
    "Layout of the files": LAYOUT,
    "Rows and names": ROWS,
    "Other columns": OTHER_COLUMNS,
}
READING = MAIN_COLUMNS | DATES_AND_NUMBERS | LAYOUT | ROWS | OTHER_COLUMNS
CONTROLS = READING | QUESTION | FILES | VERIFYING
