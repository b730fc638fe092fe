"""How many small CSV files in Windows code pages are read right: python -m benchmarks.encodings

Each language has twelve words that a table might hold, written by a model. A file has 5, 30 or 200 rows of numbers
under English names, with commas or semicolons. It holds 1, 2, 4 or 8 of the words, as one column's name and its
labels. A file is right if the encoding that is found decodes it to the text that was written.

Files whose only other characters are signs, such as a pound or a degree, are counted apart.
"""

import itertools
import random
from collections import Counter

from foldwise.tables.reading.text import find_encoding

# ruff: noqa: RUF001
WORDS = {
    ("German", "cp1252"): "Größe Fläche München Köln Gebäude Höhe Düsseldorf Straße Länge Küche Nürnberg März",
    ("French", "cp1252"): "Année Région Durée Température Orléans Besançon Qualité Pièces Été Coût Nîmes Catégorie",
    ("Spanish", "cp1252"): "Año Región Tamaño Málaga Córdoba Categoría Población Baños León Días Número Cádiz",
    ("Portuguese", "cp1252"): "Preço Região Média Área Brasília Goiânia Mês Produção Família Maceió Duração País",
    ("Italian", "cp1252"): "Città Età Quantità Forlì Qualità Umidità Velocità Cefalù Lunedì Caffè Località Unità",
    ("Swedish", "cp1252"): "År Län Malmö Göteborg Västerås Längd Höjd Månad Kön Ålder Växjö Försäljning",
    ("Danish", "cp1252"): "Størrelse Højde Længde København Århus Måned Køn Værelser Vægt Næstved Beløb Område",
    ("Polish", "cp1250"): "Łódź Kraków Wielkość Ilość Gdańsk Województwo Średnia Długość Płeć Poznań Wartość Miesiąc",
    ("Czech", "cp1250"): "Výška Plzeň Počet Měsíc Šířka Věk Město Množství Příjem Třebíč Délka Průměr",
    ("Hungarian", "cp1250"): "Győr Méret Ár Magasság Hőmérséklet Pécs Év Terület Mennyiség Idő Város Súly",
    ("Russian", "cp1251"): "Цена Площадь Москва Город Возраст Количество Казань Район Этаж Месяц Доход Самара",
    ("Greek", "cp1253"): "Τιμή Αθήνα Περιοχή Ηλικία Ποσότητα Πάτρα Έτος Βάρος Ύψος Μήνας Πόλη Εμβαδόν",
    ("Turkish", "cp1254"): "Şehir İstanbul Yaş Ağırlık Yükseklik Sıcaklık İzmir Yıl Bölge Eskişehir Satış Büyüklük",
    ("Hebrew", "cp1255"): "מחיר עיר ירושלים שטח גיל כמות חיפה חודש משקל גובה אזור הכנסה",
    ("Arabic", "cp1256"): "السعر المدينة القاهرة المساحة العمر الكمية الرياض الشهر الوزن الطول المنطقة الدخل",
    ("Japanese", "cp932"): "価格 面積 東京 大阪 年齢 数量 地域 売上 気温 名古屋 カテゴリ 身長",
    ("Chinese", "gbk"): "价格 面积 北京 上海 年龄 数量 地区 销售额 温度 广州 类别 身高",
}
SIGNS = [
    *(
        ("price", cell)
        for cell in ("£{}", "£{}.00", "{} €", "€{}", "{},50 €", "¥{}", "1\xa0{:03}", "1\xa0{:03},5\xa0€")
    ),
    *((name, "{}") for name in ("price (£)", "price (€)", "T (°C)", "area m²", "pm (µg/m³)")),
    *(("size", cell) for cell in ("{}°", "{}½", "±{}", "18–24", "O’Neil")),
]


def files():
    """Yield each file's language, number of words, text and encoding."""
    chance = random.Random(0)
    for (language, encoding), words in WORDS.items():
        for count, rows, separator in itertools.product((1, 2, 4, 8), (5, 30, 200), ",;"):
            name, *labels = chance.sample(words.split(), count)
            lines = [["id", name, "value"]]
            for row in range(rows):
                cell = labels[row % len(labels)] if labels else chance.randrange(1000)
                lines.append([row + 1, cell, round(chance.uniform(0, 100), 2)])
            yield language, count, "".join(separator.join(map(str, line)) + "\r\n" for line in lines), encoding


def files_of_signs():
    """Yield the text of each such file. Its encoding is cp1252."""
    chance = random.Random(0)
    for (name, cell), rows, mark in itertools.product(SIGNS, (5, 200), ",;"):
        lines = [[row + 1, cell.format(chance.randrange(1000)), round(chance.random(), 2)] for row in range(rows)]
        yield "".join(mark.join(map(str, line)) + "\r\n" for line in [["id", name, "value"], *lines])


def is_read_right(text, encoding):
    data = text.encode(encoding)
    return data.decode(find_encoding(data) or "ascii", "replace") == text


def main():
    right, total = Counter(), Counter()
    for language, count, text, encoding in files():
        sound = is_read_right(text, encoding)
        for group in (language, f"{count} of the words", "All"):
            right[group] += sound
            total[group] += 1
    for group in sorted(total, key=lambda group: (total[group], group)):
        print(f"{group:16} {right[group]:4} of {total[group]:3}  {right[group] / total[group]:.1%}")
    signs = [is_read_right(text, "cp1252") for text in files_of_signs()]
    print(f"{'Signs alone':16} {sum(signs):4} of {len(signs):3}  {sum(signs) / len(signs):.1%}")


if __name__ == "__main__":
    main()
