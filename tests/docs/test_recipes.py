"""The recipes, run as printed on invented rows under each publisher's own header."""

import csv
import re
import shlex
from datetime import date, timedelta
from pathlib import Path

import xlsxwriter

RECIPES = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text(encoding="utf-8")

FUELWATCH = """\
PUBLISH_DATE,TRADING_NAME,BRAND_DESCRIPTION,PRODUCT_DESCRIPTION,PRODUCT_PRICE,ADDRESS,LOCATION,POSTCODE,\
AREA_DESCRIPTION,REGION_DESCRIPTION
01/03/2025,Alder Fuel,Independent,ULP,181.90,1 Long Rd,EXAMPLE,6000,North,Metro
01/03/2025,Alder Fuel,Independent,Diesel,191.90,1 Long Rd,EXAMPLE,6000,North,Metro
01/03/2025,Birch Fuel,Independent,ULP,182.90,1 Long Rd,EXAMPLE,6000,North,Metro
02/03/2025,Cedar East,Cedar,ULP,183.90,2 Long Rd,EXAMPLE,6000,North,Metro
02/03/2025,Cedar West,Cedar,ULP,183.90,3 Long Rd,EXAMPLE,6000,North,Metro
"""
ANP = (
    "DATA INICIAL,DATA FINAL,REGIÃO,ESTADO,PRODUTO,NÚMERO DE POSTOS PESQUISADOS,UNIDADE DE MEDIDA,"
    "PREÇO MÉDIO REVENDA,DESVIO PADRÃO REVENDA,PREÇO MÍNIMO REVENDA,PREÇO MÁXIMO REVENDA,"
    "MARGEM MÉDIA REVENDA,COEF DE VARIAÇÃO REVENDA,PREÇO MÉDIO DISTRIBUIÇÃO"
)


def follow(cli, start):
    """The tidy rows that the recipe whose first file starts so gives."""
    command = re.search(rf"undercut inspect ({re.escape(start)}.*?)```", RECIPES, re.DOTALL)[1]
    files, *options = shlex.split(command.replace("\\\n", ""))
    finished = cli("inspect", *Path().glob(files), *options, "--export", "tidy.csv")
    assert finished.status == 0, finished.err
    return list(csv.DictReader(Path("tidy.csv").read_text(encoding="utf-8-sig").splitlines()))


def distinct(rows, *columns):
    return [len({row[column] for row in rows}) for column in columns]


def test_fuelwatch(cli):
    Path("FuelWatchRetail-03-2025.csv").write_text(FUELWATCH, newline="\r\n")
    rows = follow(cli, "FuelWatchRetail")
    assert distinct(rows, "seller", "owner", "product", "market") == [4, 3, 2, 1]
    assert {row["time"] for row in rows} == {"2025-02-28T16:00:00Z", "2025-03-01T16:00:00Z"}


def test_anp(cli):
    with xlsxwriter.Workbook(
        "semanal-estados-desde-2013.xlsx", {"default_date_format": "dd/mm/yyyy"}
    ) as book:
        sheet = book.add_worksheet("ESTADOS - DESDE 30.12.2012")
        sheet.write_column(0, 0, ["AGÊNCIA NACIONAL DO PETRÓLEO", *(f"Nota {n}" for n in range(14))])
        sheet.write_row(17, 0, ANP.split(","))
        for row in range(12):
            start = date(2020, 8, 2) + timedelta(weeks=row // 4)
            series = ["NORTE", ["ACRE", "PARA"][row % 2], ["GASOLINA COMUM", "OLEO DIESEL"][row // 2 % 2]]
            figures = [4.5, 0.09, 4.1, 4.9, 0.5, 0.02, 4.0 if row < 8 else "-"]
            sheet.write_row(18 + row, 0, [start, start + timedelta(6), *series, 40, "R$/l", *figures])
    rows = follow(cli, "semanal-estados")
    assert (len(rows), distinct(rows, "time", "market", "product")) == (12, [3, 2, 2])
    assert {(row["price"], row["dispersion"]) for row in rows} == {("4.5", "0.02")}
    assert sum(row["cost"] == "4.0" for row in rows) >= 8


def test_germanys_independent_stations_are_each_their_own_owner(cli):
    brands = ["bft", "BFT", "SB", "SB", "Tankstelle", "Tankstelle", "Freie Tankstelle", "freie Tankstelle"]
    stations = list(enumerate([*brands, "Alder", "Alder"]))
    Path("stations.csv").write_text("uuid,brand\n" + "".join(f"s{n},{brand}\n" for n, brand in stations))
    prices = "".join(f"2020-01-02 08:00:00+01,s{n},1.3,1.5,1.4\n" for n, _ in stations)
    Path("2020-01-02-prices.csv").write_text("date,station_uuid,diesel,e5,e10\n" + prices)
    assert distinct(follow(cli, "*-prices.csv"), "seller", "owner") == [10, 9]
