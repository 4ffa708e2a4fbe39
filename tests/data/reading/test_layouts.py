"""One small table, as many historians and loggers lay it out. @1 and @2 stand for its two times."""

import pytest

from offnominal.errors import InputError

PLAIN = {"A": [1.5, 2.5], "B": [3.5, 4.5]}
ONE_BAD = {"A": [1.5, "bad"], "B": [3.5, 4.5]}
ROWS = "@1,1.5,3.5¶@2,2.5,4.5¶"
INFLUX = "#group,false,false,true,false,false,true,true¶#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,double,string,string¶#default,_result,,,,,,¶,result,table,_start,_time,_value,_field,_measurement¶"  # noqa: E501


def stamped(text):
    return text.replace("@1", "2024-03-14 08:00:00").replace("@2", "2024-03-14 08:01:00")


CASES = {
    "titles with dates": ("Trend¶From,@1¶To,@2¶Rate,60¶¶Time,A,B¶" + ROWS, PLAIN),
    "titles over a late time column": ("From:,@1¶To:,@2¶A,Sampled,B¶1.5,@1,3.5¶2.5,@2,4.5¶", PLAIN),
    "comments": ("# logger 7, hall 2¶# started @1¶time,A,B¶" + ROWS, PLAIN),
    "many titles": ("".join(f"Setting {n},{n}¶" for n in range(60)) + "time,A,B¶" + ROWS, PLAIN),
    "declared separator": ("sep=;¶time;A;B¶@1;1,5;3,5¶@2;2,5;4,5¶", PLAIN),
    "bars": ("time|A|B¶@1|1.5|3.5¶@2|2.5|4.5¶", PLAIN),
    "aligned": ("time                  A     B¶@1   1.5   3.5¶@2   2.5   4.5¶", PLAIN),
    "single spaces": ("time A B¶@1 1.5 3.5¶@2 2.5 4.5¶", PLAIN),
    "spaces, date and time": ("Date Time A B¶@1 1.5 3.5¶@2 2.5 4.5¶", PLAIN),
    "spaces before quotes": ('"time", "A", "B"¶"@1", "1,5", "3,5"¶"@2", "2,5", "4,5"¶', PLAIN),
    "separator after the rows only": ("time,A,B¶@1,1.5,3.5,¶@2,2.5,4.5,¶", PLAIN),
    "separator after the header only": ("time,A,B,¶" + ROWS, PLAIN),
    "short row": ("time,A,B¶@1,1.5¶@2,2.5,4.5¶", {"A": [1.5, 2.5], "B": [None, 4.5]}),
    "unnamed time": (",A,B¶" + ROWS, PLAIN),
    "row numbers": (",time,A,B¶0,@1,1.5,3.5¶1,@2,2.5,4.5¶", PLAIN),
    "numbers for names": ("time,101,102¶" + ROWS, {"101": [1.5, 2.5], "102": [3.5, 4.5]}),
    "no header": (ROWS, {"column 2": [1.5, 2.5], "column 3": [3.5, 4.5]}),
    "descriptions and units": ("Tag,A,B¶Description,Inlet flow,Tank level¶Units,m3/h,%¶" + ROWS, PLAIN),
    "time named beside the units": ("Tag,A,B¶Timestamp,degC,bar¶" + ROWS, PLAIN),
    "groups above": (",Boiler,¶time,A,B¶" + ROWS, PLAIN),
    "groups tell names apart": (
        "time,P1,,P2,¶,Flow,Head,Flow,Head¶@1,1,2,3,4¶@2,1,2,3,4¶",
        {"P1 Flow": [1, 1], "P1 Head": [2, 2], "P2 Flow": [3, 3], "P2 Head": [4, 4]},
    ),
    "footers": ("time,A,B¶" + ROWS + "¶Total,4,8¶,2,4¶Printed @2 by the night shift¶", PLAIN),
    "repeated header": ("time,A,B¶,m,s¶@1,1.5,3.5¶time,A,B¶,m,s¶@2,2.5,4.5¶", PLAIN),
    "restart with a longer title": (
        "TOA5,x,CR1000,1001,7¶TIMESTAMP,A,B¶TS,V,V¶@1,1.5,3.5¶TOA5,x,CR1000,1001,7¶TIMESTAMP,A,B¶TS,V,V¶@2,2.5,4.5¶",
        PLAIN,
    ),
    "restart in another order": ("time,A,B¶@1,1.5,3.5¶time,B,A¶@2,4.5,2.5¶", PLAIN),
    "restart with a new tag": ("time,A¶@1,1.5¶time,A,B¶@2,2.5,4.5¶", {"A": [1.5, 2.5], "B": [None, 4.5]}),
    "a column twice": ("time,A,B,A¶@1,1.5,3.5,1.5¶@2,2.5,4.5,2.5¶", PLAIN),
    "an epoch as well": ("timestamp,datetime,A,B¶1710403200,@1,1.5,3.5¶1710403260,@2,2.5,4.5¶", PLAIN),
    "the time of a peak": ("TIMESTAMP,A,A_TMx,B¶@1,1.5,2024-03-14 07:59:10,3.5¶@2,2.5,2024-03-14 08:00:20,4.5¶", PLAIN),
    "a table of batch details first": ("Date,Batch¶2024-03-14,17¶¶Time,A,B¶" + ROWS, PLAIN),
    "a date that is not the time": ("Serviced,Sampled,A,B¶2023-01-05,@1,1.5,3.5¶2023-01-05,@2,2.5,4.5¶", PLAIN),
    "alarm states are no qualities": (
        "time,tag,value,status¶@1,A,1.5,OK¶@1,B,3.5,High¶@2,A,9,Error¶@2,B,4.5,OK¶",
        ONE_BAD,
    ),
    "quality words": ("time,A,A Quality,B,B Quality¶@1,1.5,Good,3.5,Good¶@2,0,Bad,4.5,Good¶", ONE_BAD),
    "quality before the name": ("time,A,Q_A,B,Quality(B)¶@1,1.5,Good,3.5,Good¶@2,0,Bad,4.5,Good¶", ONE_BAD),
    "reactive power": ("time,P,Q¶@1,41,0¶@2,42,12¶", {"P": [41, 42], "Q": [0, 12]}),
    "an index of quality": ("time,Air,Air Quality¶@1,1,41¶@2,2,42¶", {"Air": [1, 2], "Air Quality": [41, 42]}),
    "a date once a day": ("Date,Time,A,B¶2024-03-14,08:00,1.5,3.5¶,08:01,2.5,4.5¶", PLAIN),
    "quality codes": ("time,A,A_Q,B,B_Q¶@1,1.5,192,3.5,216¶@2,0,24,4.5,192¶", ONE_BAD),
    "bare qualities": ("time,A,Quality,B,Quality¶@1,1.5,192,3.5,192¶@2,0,0,4.5,192¶", ONE_BAD),
    "statuses": ("time,A,Status,B,Status¶@1,1.5,Good,3.5,Good¶@2,0,Bad,4.5,Good¶", ONE_BAD),
    "values and qualities": (
        "time,A.Value,A.Quality,B.Value,B.Quality¶@1,1.5,Good,3.5,Good¶@2,0,Uncertain,4.5,Good¶",
        ONE_BAD,
    ),
    "qualities under names": (
        ",A,,B,¶time,Value,Quality,Value,Quality¶@1,1.5,Good,3.5,Good¶@2,0,Bad,4.5,Good¶",
        ONE_BAD,
    ),
    "a quality for the row": ("time,A,B,Quality¶@1,1,3,Good¶@2,0,0,Bad¶", {"A": [1, "bad"], "B": [3, "bad"]}),
    "a status that is a tag": (
        "time,Pump,Pump Status,Fan,Fan Status,Steam Quality¶@1,1,RUN,1,0,0.97¶@2,2,STOP,1,1,0.98¶",
        {
            "Pump": [1, 2],
            "Pump Status": ["RUN", "STOP"],
            "Fan": [1, 1],
            "Fan Status": [0, 1],
            "Steam Quality": [0.97, 0.98],
        },
    ),
    "a time for each tag": (
        "A Time;A ValueY;B Time;B ValueY¶@1;1,5;@2;4,5¶@2;2,5;;¶",
        {"A": [1.5, 2.5], "B": [None, 4.5]},
    ),
    "a plain time for each tag": ("Time,A,Time,B¶@1,1.5,@1,3.5¶@2,2.5,@2,4.5¶", PLAIN),
    "suffixed times": ("A_time,A,B_time,B¶@1,1.5,@1,3.5¶@2,2.5,@2,4.5¶", PLAIN),
    "names over the times": ("A,,B,¶@1,1.5,@1,3.5¶@2,2.5,@2,4.5¶", PLAIN),
    "names over pairs": ("A,,B,¶Timestamp,Value,Timestamp,Value¶@1,1.5,@1,3.5¶@2,2.5,@2,4.5¶", PLAIN),
    "triples": ("Time,A,Quality,Time,B,Quality¶@1,1.5,Good,@1,3.5,Good¶@2,0,Bad,@2,4.5,Good¶", ONE_BAD),
    "long, by its shape": ("when,what,much¶@1,A,1.5¶@1,B,3.5¶@2,A,2.5¶@2,B,4.5¶", PLAIN),
    "long, no header": ("@1,A,1.5¶@1,B,3.5¶@2,A,2.5¶@2,B,4.5¶", PLAIN),
    "long, on change": ("time,tag,value¶@1,A,1.5¶@2,B,RUN¶", {"A": [1.5, None], "B": [None, "RUN"]}),
    "long, with ids": ("time,Name,PTID,Load¶@1,A,61,1.5¶@1,B,62,3.5¶@2,A,61,2.5¶@2,B,62,4.5¶", PLAIN),
    "long, numbered tags": ("time,tagid,value¶@1,7,1.5¶@2,7,2.5¶@1,8,3.5¶", {"7": [1.5, 2.5], "8": [3.5, None]}),
    "long, semicolons in names": ("time,NodeId,Value¶@1,ns=2;s=A,1¶@2,ns=2;s=A,2¶", {"ns=2;s=A": [1, 2]}),
    "long, described": (
        "Tag,Description,Time,Value,Units,Questionable¶A,Flow,@1,1.5,m3/h,False¶A,Flow,@2,9,m3/h,True¶"
        "B,Level,@1,3.5,%,False¶B,Level,@2,4.5,%,False¶",
        ONE_BAD,
    ),
    "long, three qualities": (
        "DateTime,TagName,Value,vValue,Quality,QualityDetail,OPCQuality¶@1,A,1.5,1.5,0,192,192¶@1,B,3.5,3.5,133,192,192¶"
        "@2,A,NULL,NULL,1,24,0¶@2,B,4.5,4.5,0,192,192¶",
        ONE_BAD,
    ),
    "long, zero is good": ("time,tag,value,quality¶@1,A,1.5,0¶@1,B,3.5,0¶@2,A,9,1¶@2,B,4.5,0¶", ONE_BAD),
    "long, hexadecimal": (
        "time,tag,value,StatusCode¶@1,A,1.5,0x00000000¶@1,B,3.5,0x0¶@2,A,9,0x80310000¶@2,B,4.5,0x0¶",
        ONE_BAD,
    ),
    "long, a column for each type": (
        "tagpath,intvalue,floatvalue,stringvalue,dataintegrity,t_stamp¶A,,1.5,,192,@1¶B,3,,,192,@1¶A,,0,,0,@2¶C,,,RUN,192,@2¶",
        {"A": [1.5, "bad"], "B": [3, None], "C": [None, "RUN"]},
    ),
    "long, devices": (
        "time,device,metric,value¶@1,P1,flow,1¶@1,P2,flow,2¶@2,P1,head,3¶",
        {"P1.flow": [1, None], "P2.flow": [2, None], "head": [None, 3]},
    ),
    "a name that is a tag": ("time,Name,A,B¶@1,Ale,1.5,3.5¶@2,Stout,2.5,4.5¶", {"Name": ["Ale", "Stout"], **PLAIN}),
    "annotated, two measurements": (
        INFLUX
        + ",,0,@1,@1,1.5,temp,in¶,,0,@1,@2,2.5,temp,in¶¶"
        + INFLUX
        + ",,1,@1,@1,3.5,temp,out¶,,2,@1,@2,4.5,rpm,out¶",
        {"in.temp": [1.5, 2.5], "out.temp": [3.5, None], "rpm": [None, 4.5]},
    ),
    "annotated, tables that differ": (
        INFLUX + ",,0,@1,@1,1.5,A,m¶,,0,@1,@2,2.5,A,m¶¶#group,false,false,false,false,true,true,true,true¶"
        ",result,table,_time,_value,_field,_measurement,host,rack¶,,1,@1,3.5,B,m,h,r¶,,1,@2,4.5,B,m,h,r¶",
        PLAIN,
    ),
    "annotated and pivoted": (
        ",result,table,_start,_time,_measurement,A,B¶,,0,@1,@1,m,1.5,3.5¶,,0,@1,@2,m,2.5,4.5¶",
        PLAIN,
    ),
    "JSON array": ('[{"time": "@1", "A": 1.5, "B": 3.5},¶{"time": "@2", "A": 2.5, "B": 4.5}]', PLAIN),
    "JSON with NaN": ('{"time":"@1","A":1.5,"B":3.5}¶{"time":"@2","A":NaN,"B":4.5}¶{"time":"20', ONE_BAD),
    "JSON with a word": ('{"time":"@1","A":1.5,"B":3.5}¶{"time":"@2","A":"Bad","B":4.5}¶', ONE_BAD),
    "nested JSON": ('{"time":"@1","P":{"A":1.5}}¶{"time":"@2","P":{"A":2.5}}¶', {"P.A": [1.5, 2.5]}),
    "long JSON": (
        '{"ts":"@1","tag":"A","value":1.5}¶{"ts":"@2","tag":"B","value":true}¶',
        {"A": [1.5, None], "B": [None, 1]},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_layout(case, table, tags, times):
    text, expected = CASES[case]
    read = table(stamped(text))
    assert tags(read) == expected
    assert times(read) == ["2024-03-14 08:00:00", "2024-03-14 08:01:00"]


@pytest.mark.parametrize(
    ("text", "units"),
    [
        ("time,A,B¶,[°C],m3/h¶" + ROWS, {"A": "°C", "B": "m3/h"}),
        ("Tag,A,B¶Description,Inlet flow,Tank level¶Units,m3/h,%¶" + ROWS, {"A": "m3/h", "B": "%"}),
        ("time,Level [m],Cell[2]¶" + ROWS, {"Level [m]": "m"}),
        ("time,tag,value,unit¶@1,A,1,bar¶@1,B,2,kW¶", {"A": "bar", "B": "kW"}),
        ("time,A,B¶@1,1.5 °C,40%¶@2,2.5 °C,41%¶", {"A": "°C", "B": "%"}),
    ],
)
def test_units_are_kept(text, units, table):
    assert table(stamped(text)).units == units


def test_options_settle_an_ambiguous_long_file(table, tags):
    text = stamped("time,pump,flow,head¶@1,P1,1,5¶@1,P2,2,6¶@2,P1,3,7¶@2,P2,4,8¶")
    with pytest.raises(InputError, match=r"--tag-column \(tag_column=\).*--value-column \(value_column=\)"):
        table(text)
    assert tags(table(text, value_column="head")) == {"P1": [5, 7], "P2": [6, 8]}
    assert tags(table(text, tag_column="pump")) == {
        "P1.flow": [1, 3],
        "P2.flow": [2, 4],
        "P1.head": [5, 7],
        "P2.head": [6, 8],
    }


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("", {}, "is empty"),
        ("time,A¶", {}, "only a header"),
        ("A,B¶1,2¶3,4¶", {}, "no time column.*--time-column"),
        ("T,B¶21.5,2¶20.5,4¶", {}, "no time column"),
        ("time¶@1¶@2¶", {}, "no readings"),
        ("Date,X¶@1,1¶@2,2¶Timestamp,Y¶@1,3¶", {}, "line 4: another table"),
        ("Date,Time,A¶2024-03-14,830,1¶2024-03-14,840,2¶", {}, "line 2.*--time-format"),
        ("time,A,A¶" + ROWS, {}, 'two columns are named "A"'),
        ("time,A¶@1,1,5¶@2,2,5¶", {}, "line 2: 3 cells stand under a header of 2"),
        ('time,A,B¶@1,"RUN,1¶@2,STOP,2¶', {}, "line 2: a quote"),
        ("time,A,B¶" + ROWS, {"time_column": "Tim"}, 'no column "Tim". Did you mean "time"'),
        ("time,A¶@1,950 W¶@2,1.2 kW¶", {}, "both W and kW"),
    ],
)
def test_refusal(text, options, cause, table):
    with pytest.raises(InputError, match=cause):
        table(stamped(text), **options)


def test_how_a_file_was_understood(table):
    read = table("Report¶Zeit;Tag;Wert;Quality¶14.03.2024 08:00;A;1,5;Good¶14.03.2024 08:00;B;2,5;Bad¶")
    for fact in (
        "semicolons",
        "decimal commas",
        "line 2",
        '"Zeit" (%d.%m.%Y %H:%M)',
        'tags in "Tag"',
        "1 quality column",
    ):
        assert fact in read.understood[0]
    assert read.notices == ["1 bad reading, in B (1)."]


def test_elapsed_time_is_found_beside_other_numbers(table, tags):
    assert tags(table("value,tag,time_s¶False,A,0¶1,B,0¶2,B,1¶")) == {"A": [0, None], "B": [1, 2]}
    assert tags(table("time,A,Run time,B¶0,1,50,3¶1,2,51,4¶")) == {"A": [1, 2], "Run time": [50, 51], "B": [3, 4]}
    assert tags(table("Time,A,Time,B¶0,1,0,3¶1,2,1,4¶")) == {"A": [1, 2], "B": [3, 4]}


def test_a_new_header_at_the_start_of_a_block(table, tags, little_memory):
    little_memory(40)
    assert tags(table(stamped("time,A,B¶@1,1.5,3.5¶@1,1.5,3.5¶time,B,A¶@2,4.5,2.5¶"))) == PLAIN


def test_spellings_that_look_alike_are_told(table):
    assert '"RUN" and "run" look alike' in table(stamped("time,A¶@1,RUN¶@2,run¶")).notices[0]


def test_names_and_units_above_a_header_that_names_only_the_time(table, tags):
    read = table(stamped("Ch,0001,0002¶Tag,A,B¶Unit,°C,bar¶Time,,¶@1,1.5,3.5¶@2,2.5,4.5¶"))
    assert (tags(read), read.units) == ({"A": [1.5, 2.5], "B": [3.5, 4.5]}, {"A": "°C", "B": "bar"})


def test_a_dotted_time_of_day_beside_its_date(table, times):
    read = table("Pvm;Aika;A¶14.03.24;08.05.10;1,5¶14.03.24;08.06.10;2,5¶")
    assert times(read) == ["2024-03-14 08:05:10", "2024-03-14 08:06:10"]
