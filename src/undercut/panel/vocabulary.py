"""The column names that need no option, and how names are compared."""

import functools
import re
import unicodedata

_UNIT_IN_BRACKETS = re.compile(r"\s*[(\[].*[)\]]\s*$", re.DOTALL)
_UNIT_AS_WORD = re.compile(r"[\s_](in[\s_])?(utc|local|eur|usd|gbp|aud|cad|chf|brl|cents|cpl|ppl)$", re.I)

_SELLER_WORDS = "seller station store shop site outlet retailer vendor merchant firm competitor"


def _tiers(*tiers: str) -> tuple[frozenset[str], ...]:
    return tuple(frozenset(tier.split()) for tier in tiers)


def _suffixed(words: str, *suffixes: str) -> str:
    return " ".join(word + suffix for word in words.split() for suffix in suffixes)


# For each field, the best names first. Brands and towns are left out on purpose: whether a brand is an
# owner, or a town a market, is the analyst's call.
SYNONYMS: dict[str, tuple[frozenset[str], ...]] = {
    "time": _tiers(
        "time",
        "timestamp datetime",
        "date datum fecha",
        "ts observedat updatedat lastupdated scrapedat pricedate priceupdateddate datadacoleta zeit",
    ),
    "seller": _tiers(
        "seller",
        _suffixed(_SELLER_WORDS, "id", "uuid", "code") + " cnpjdarevenda",
        _SELLER_WORDS + " tankstelle vendeur vendedor",
        _suffixed(_SELLER_WORDS, "name"),
        "website",
    ),
    "price": _tiers(
        "price",
        "prices unitprice retailprice sellingprice pricetoday preis prix precio preco prezzo prijs pris "
        "cena valordevenda",
        "currentprice pricenow shelfprice",
        _suffixed("price retailprice sellingprice", "incvat", "inclvat", "incltax"),
    ),
    "product": _tiers(
        "product",
        "productid productcode sku fuelcode",
        "productname item fuel fueltype produkt produit producto produto prodotto",
        _suffixed("item article artikel", "no", "nr", "number", "nummer"),
        "producttitle",
    ),
    "market": _tiers("market", "marketid", "marketname markt mercado"),
    "owner": _tiers("owner", "ownerid", "ownername"),
    "cost": _tiers("cost", "costs unitcost marginalcost wholesalecost wholesaleprice"),
    "quantity": _tiers("quantity", "qty quantitysold unitssold"),
    "dispersion": _tiers("dispersion"),
    "currency": _tiers(
        "currency",
        "currencycode pricecurrency currencyid ccy curr wahrung waehrung devise moneda moeda valuta",
    ),
    "latitude": _tiers("latitude", "lat latitud"),
    "longitude": _tiers("longitude", "lon lng long longitud"),
    "previous_price": _tiers("previousprice", "prevprice oldprice currentprice"),
    "recommended_price": _tiers("recommendedprice", "recommendation recommended suggestedprice"),
    "accepted": _tiers("accepted", "accept isaccepted approved"),
    "item": _tiers("item", "itemid itemcode", "itemname"),
    "name": _tiers("name", "feature featurename"),
    "provenance": _tiers("provenance", "source"),
    "granularity": _tiers("granularity"),
    "age_days": _tiers("agedays", "ageindays"),
    "index": _tiers("index", "priceindex cpi hicp deflator ipca", "value obsvalue"),
    "duty": _tiers("duty", "excise exciseduty"),
    "rate": _tiers("rate", "taxrate vat vatrate gst"),
    "vendor": _tiers("vendor", "vendorname pricingvendor softwarevendor software pricingsoftware provider"),
    "start": _tiers("start", "startdate from since adopted adoptiondate golive golivedate"),
    "end": _tiers("end", "enddate until to"),
}

DATE_NAMES, CLOCK_NAMES, PERIOD_NAMES, OWNER_HINTS, MARKET_HINTS = _tiers(
    "date datum fecha data day",
    "time zeit hour hora heure ora uhrzeit timeofday",
    "period round week day month year",
    "brand brandname chain company operator marke marque marca bandeira bandiera",
    "suburb city town municipality municipio region district postcode state ort ville comune",
)

PLACE = ("latitude", "longitude")
PRICE_NAMES = frozenset().union(*SYNONYMS["price"])

# Words in a column's title.
_CHANGE_WORDS, POLL_WORDS, _END_WORDS = _tiers(
    "change changed update updated lastupdated modified reported effective since validfrom transaction "
    "maj jour vigencia actualizacion atualizacao aggiornamento geandert anderung aktualisiert gultig",
    "scrape scraped scraping crawl crawled fetch fetched poll polled observed collected retrieved checked "
    "seen captured snapshot download downloaded ingested loaded imported extracted now nowtime run abruf "
    "abgerufen generated extraccion search searched query queried recorded logged quoted",
    "until till to end ends expires expiry bis ende fin hasta",
)
# What describes a product, for matching.
TITLE_NAMES = _tiers(
    "productname producttitle itemname title name produktname artikelname bezeichnung nom libelle nombre",
    "description productdescription itemdescription desc artikel beschreibung descripcion descricao",
)
DETAIL_NAMES = _tiers(
    "brand brandname manufacturer marke hersteller marque marca",
    "model modelno modelnumber mpn partnumber manufacturerpartnumber variant color colour flavor flavour "
    "shade strength vintage jahrgang millesime",
    "size packsize packagesize netcontent netweight weight volume inhalt contenance",
    "unit units uom einheit",
)
(BARCODE_NAMES,) = _tiers("barcode ean ean13 ean8 eancode upc upca upccode gtin gtin13 gtin14 isbn isbn13")
OWN_WORDS, SHARED_COST_WORDS = _tiers(
    "our ours own my mine us we unser eigener notre nuestro", "wholesale market index spot rack terminal"
)
TAX_WORDS = frozenset({"vat", "tax", "gst", "mwst", "tva", "iva", "btw"})

_WEEK, _SHORT_WEEK = "week|woche|semaine|semana|settimana|vecka|viikko|tydzien|tyden", "wk|kw|uge|uke"
_QUARTER = "quarter|qtr|quartal|trimestre|k[vw]artaa?l"
_PERIODS = {"W": re.compile(rf"{_WEEK}|\b(year)?({_SHORT_WEEK})\b"), "Q": re.compile(_QUARTER)}
PERIOD_ALONE = re.compile(
    rf"(year|iso|calendar|kalender)?({_WEEK}|{_SHORT_WEEK}|{_QUARTER})(no|nr|num|number|id|ofyear)?"
)
YEAR_NAMES, MONTH_NAMES, DAY_NAMES = _tiers(
    "year yr jahr annee ano anio anno jaar", "month monat mois mes mese maand", "day tag jour dia giorno dag"
)
_MEASURE = re.compile(r"(in)?(g|kg|ml|l|oz|lb|grams|litres|liters)$")

# Columns that are not read, yet change what a price means.
_PACK_NAMES, OFFER_NAMES, ZONE_NAMES = _tiers(
    "unit units uom unitofmeasure measurementunit priceunit per size packsize packagesize pack packaging "
    "unitqty unitsize unitquantity weight netweight netcontent einheit menge inhalt grammage unite "
    "contenance unidad unidade unidadedemedida unidaddemedida",
    "saleprice promoprice promotionprice promotionalprice discountprice discountedprice offerprice "
    "specialprice dealprice finalprice aktionspreis angebotspreis prixpromo preciooferta preciopromo",
    "timezone tz zoneid tzname utcoffset gmtoffset tzoffset zeitzone fuseauhoraire",
)

# Such words would make a title above a file of prices look like its header.
_SIDE_ONLY = {"item", "currency", "index", "duty", "rate", "vendor", "start", "end"}
KNOWN_NAMES = PERIOD_NAMES.union(*(tier for name in SYNONYMS.keys() - _SIDE_ONLY for tier in SYNONYMS[name]))


@functools.lru_cache(maxsize=4096)
def key(name: str) -> str:
    """A column's name without letter case, accents, spaces or punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold())) or name.strip()


@functools.lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """The keys of the words in a column's name: "priceUpdated_at" gives price, updated and at."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return tuple(map(key, re.findall(r"[^\W_]+", spaced)))


def mentions(name: str, wanted: frozenset[str]) -> bool:
    return key(name) in wanted or not wanted.isdisjoint(words(name))


def names_a_change(title: str) -> bool:
    """Whether a column of times would, by its title, say when a price was set."""
    return mentions(title, _CHANGE_WORDS | PRICE_NAMES) and not mentions(title, POLL_WORDS | _END_WORDS)


def names_a_pack(title: str) -> bool:
    name = bare_key(title.rpartition(".")[2])
    return name in _PACK_NAMES or _MEASURE.sub("", name) in _PACK_NAMES


def period_named(title: str) -> str | None:
    """W for weeks and Q for quarters."""
    return next((letter for letter, name in _PERIODS.items() if name.search(" ".join(words(title)))), None)


@functools.lru_cache(maxsize=4096)
def bare_key(name: str) -> str:
    """As `key`, and without a unit: "Price (EUR)" and "price_eur" give "price"."""
    return key(_UNIT_AS_WORD.sub("", _UNIT_IN_BRACKETS.sub("", name)))
