import pytest

from airflow_provider_etlsql.errors import EtlSqlError

TEXT = "id int, t nvarchar(max)"
NIL = 'xmlns:i="http://www.w3.org/2001/XMLSchema-instance" i:nil="true"'
SCHEMA = '<s:schema xmlns:s="http://www.w3.org/2001/XMLSchema"><s:element name="r"/></s:schema>'

FORMS = {
    "elements": ("<a>\n <r><id> 1 </id><t>é</t></r>\n <r><id>2</id></r>\n</a>", {}),
    "attributes": ('<a><r id="1" t="&#233;"/><r id="2"/></a>', {}),
    "nil and CDATA": (f'<a><r id="1"><t><![CDATA[é]]></t></r><r id="2"><t {NIL}/></r></a>', {}),
    "namespaces": ('<a xmlns="u" xmlns:p="v"><p:r p:id="1"><t>é</t></p:r><p:r id="2"/></a>', {"record_path": "p:r"}),
    "a path": ('<a><h/><l><r id="1" t="é"/></l><l><r id="2"/></l><r id="3"/></a>', {"record_path": "l.r"}),
    "a path with slashes": ('<a><r id="1" t="é"/><r id="2"/></a>', {"record_path": "/a/r"}),
    "a schema first": (f'<a>{SCHEMA}<r id="1" t="é"/><r id="2"/></a>', {}),
    "a declared encoding": (
        '<?xml version="1.0" encoding="ISO-8859-1"?><a><r id="1" t="é"/><r id="2"/></a>'.encode("latin-1"),
        {},
    ),
    "UTF-16": ('<a><r id="1" t="é"/><r id="2"/></a>'.encode("utf-16"), {}),
    "a given encoding": ('<a><r id="1" t="é"/><r id="2"/></a>'.encode("cp850"), {"encoding": "cp850"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(read, form):
    content, options = FORMS[form]
    assert read(content, TEXT, "f.xml", **options) == [(1, "é"), (2, None)]


def test_text_is_kept_and_nesting_is_dotted_or_xml(read):
    assert read("<a><r><id/><t/></r><r><id>2</id><t> NULL </t></r></a>", TEXT, "f.xml") == [(None, ""), (2, " NULL ")]
    text = '<a><r><p c="EUR">5</p><to><city>X</city></to><l><n>1</n><n>2</n></l></r></a>'
    columns = "p int, [p.c] nchar(3), [to.city] nchar(1), l nvarchar(99)"
    assert read(text, columns, "f.xml") == [(5, "EUR", "X", "<l><n>1</n><n>2</n></l>")]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ('<a>\n<r id="1"/>\n<r id="x"/></a>', {}, "line 3 of f.xml: column 'id': 'x' is not a number"),
        ('<a>\n<r id="1"/>', {}, "line 2 of f.xml: no element found"),
        ("<a><r><t>1</t><t>2</t></r></a>", {}, "column 't': '1' occurs 2 times"),
        ('<a><r id="1"><id>2</id></r></a>', {}, "occurs 2 times"),
        ('<a><r id="1"/><r>a<id>1</id></r></a>', {}, "has text between its elements"),
        ('<a><head/><r id="1"/></a>', {}, "both 'a.head' and 'a.r'. Set record_path"),
        ('<a><row id="1"/></a>', {"record_path": "rows"}, "no element at record_path 'rows'.*Did you mean 'row'"),
        ('<!DOCTYPE a [<!ENTITY e "x">]><a><r t="&e;"/></a>', {}, "Entities are not expanded"),
        ('<!DOCTYPE a SYSTEM "a.dtd"><a><r><t>&e;</t></r></a>', {}, "Entities are not expanded"),
        ('<!DOCTYPE a SYSTEM "a.dtd"><a><r t="&e;"/></a>', {}, "Entities are not expanded"),
        ("<html><p/></html>", {}, "web page"),
        ("<a>" * 200, {}, "more than 100 levels"),
        (f"<a><r><t>{'x' * 3_000_000}</t></r></a>", {"max_line_length": 100}, "longer than max_line_length"),
        ('<?xml version="1.0" encoding="shift_jis"?><a/>', {}, "Set encoding"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_names_its_place(read, text, options, message):
    with pytest.raises(EtlSqlError, match=message):
        read(text, TEXT, "f.xml", **options)


def test_a_created_table_keeps_a_list_as_xml_in_every_row(db):
    text = "<a><r><id>1</id><l><n>1</n></l><z>007</z></r><r><id>2</id><l><n>1</n><n>2</n></l></r></a>"
    db.load(db.file(text, "f.xml"), create_table=True, key_columns="id")
    assert db.all() == [(1, "<l><n>1</n></l>", "007"), (2, "<l><n>1</n><n>2</n></l>", None)]


def test_text_beside_a_field_is_not_dropped(read):
    with pytest.raises(EtlSqlError, match="has the column 'c'"):
        read("<a><r><c>12 Main St<v>x</v></c></r></a>", "[c.v] nchar(1)", "f.xml")
