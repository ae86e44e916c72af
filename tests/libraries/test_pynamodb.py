"""Tests docs/examples/pynamodb.toml against PynamoDB, on the `forebay dev` of `.ci/libraries`."""

import json
import os
import subprocess
import unittest
from datetime import UTC, datetime
from typing import Any
from urllib.request import Request, urlopen

from pynamodb.attributes import (
    BinaryAttribute,
    BinarySetAttribute,
    DiscriminatorAttribute,
    MapAttribute,
    NumberAttribute,
    NumberSetAttribute,
    TTLAttribute,
    UnicodeAttribute,
    UnicodeSetAttribute,
    UTCDateTimeAttribute,
)
from pynamodb.connection import Connection
from pynamodb.models import Model

ENDPOINT = os.environ["AWS_ENDPOINT_URL_DYNAMODB"]
TABLE = os.environ["FOREBAY_TABLE"]
SITE = "Zürich-Süd"


class Position(MapAttribute[str, float]):
    lat = NumberAttribute()
    lon = NumberAttribute()


class Device(Model):
    class Meta:
        table_name = TABLE
        host = ENDPOINT
        region = os.environ["AWS_REGION"]

    pk = UnicodeAttribute(hash_key=True)
    sk = UnicodeAttribute(range_key=True)
    cls = DiscriminatorAttribute()
    site = UnicodeAttribute()
    serial = UnicodeAttribute()
    note = UnicodeAttribute(null=True)


class Sensor(Device, discriminator="sensor"):
    seen_at = UTCDateTimeAttribute()
    expires_at = TTLAttribute()
    labels = UnicodeSetAttribute(null=True)
    channels = NumberSetAttribute(null=True)
    public_key = BinaryAttribute(legacy_encoding=False, null=True)
    fingerprints = BinarySetAttribute(legacy_encoding=False, null=True)
    position = Position(null=True)  # type: ignore[no-untyped-call]


def send(serial: str, seen_at: str, outcome: str = "written") -> None:
    """Posts one record, has it processed, and checks its outcome."""
    record = {
        "site": SITE,
        "serial": serial,
        "seen_at": seen_at,
        "labels": ["Roof", "Été", "Roof"],
        "channels": [1, 2.5, "1"],
        "public_key": "AP+A",
        "fingerprints": ["AQ==", "/w=="],
        "lat": 47.37,
        "lon": "8.54",
    }
    requests = f"{os.environ['FOREBAY_URL']}/v1/datasets/sensors/requests"
    post = Request(requests, json.dumps([record]).encode(), {"Content-Type": "application/json"})
    with urlopen(post) as reply:
        request_id = json.load(reply)["requestId"]
    subprocess.run([os.environ["FOREBAY_BIN"], "process"], check=True, capture_output=True)
    with urlopen(f"{requests}/{request_id}") as reply:
        receipt = json.load(reply)
    assert receipt["rows"].get(outcome) == 1, receipt


def get(serial: str) -> Sensor:
    return Sensor.get(f"SITE#{SITE}", f"DEVICE#{serial}")


def on_day(day: int, microsecond: int = 0) -> datetime:
    return datetime(2026, 3, day, 10, 0, 0, microsecond, UTC)


def with_sorted_sets(item: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    return {
        name: {kind: sorted(v) if kind in ("SS", "NS", "BS") else v for kind, v in value.items()}
        for name, value in item.items()
    }


class Example(unittest.TestCase):
    maxDiff = None

    def test_pynamodb_reads_a_sensor_and_would_have_written_the_same_item(self) -> None:
        for serial, sent, seen_at in [
            ("AbC-É1", "2026-03-01T19:00:00+09:00", on_day(1)),
            ("센서-2", "2026-03-01T10:00:00.012345678Z", on_day(1, 12345)),
        ]:
            send(serial, sent)

            key = (f"SITE#{SITE}", f"DEVICE#{serial}")
            [queried] = Device.query(key[0], Device.sk == key[1])
            for sensor in [get(serial), queried]:
                assert isinstance(sensor, Sensor)
                self.assertEqual((sensor.site, sensor.serial), (SITE, serial))
                self.assertEqual(sensor.seen_at, seen_at)
                self.assertEqual(sensor.expires_at, on_day(1).replace(year=2027))
                self.assertEqual(sensor.labels, {"Roof", "Été"})
                self.assertEqual(sensor.channels, {1, 2.5})
                self.assertEqual(sensor.public_key, b"\x00\xff\x80")
                self.assertEqual(sensor.fingerprints, {b"\x01", b"\xff"})
                self.assertEqual((sensor.position.lat, sensor.position.lon), (47.37, 8.54))

            connection = Connection(host=ENDPOINT)
            connection.describe_table(TABLE)
            stored = connection.get_item(TABLE, *key)["Item"]
            del stored["_forebay_sensors"]
            self.assertEqual(with_sorted_sets(stored), with_sorted_sets(queried.serialize()))

    def test_a_later_row_keeps_the_attribute_of_the_application(self) -> None:
        send("Updated-É", on_day(2).isoformat())
        get("Updated-É").update([Sensor.note.set("ours"), Sensor.labels.add({"Rush"})])
        send("Updated-É", on_day(1).isoformat(), "superseded")

        sensor = get("Updated-É")
        self.assertEqual((sensor.note, sensor.seen_at), ("ours", on_day(2)))
        self.assertEqual(sensor.labels, {"Roof", "Été", "Rush"})

        send("Updated-É", on_day(3).isoformat())
        sensor.refresh()
        self.assertEqual((sensor.note, sensor.seen_at), ("ours", on_day(3)))
        self.assertEqual(sensor.labels, {"Roof", "Été"})

    def test_an_older_row_wins_after_the_application_has_saved_the_sensor(self) -> None:
        send("Saved-É", on_day(2).isoformat())
        get("Saved-É").save()
        send("Saved-É", on_day(1).isoformat())

        self.assertEqual(get("Saved-É").seen_at, on_day(1))


if __name__ == "__main__":
    unittest.main()
