import psycopg
import pytest

from strop.errors import InputError, ServiceError
from strop.settings import Settings, load_settings
from strop.store import embedded, open_store


def test_the_private_server_runs_from_a_long_path_with_a_space_and_keeps_its_data(tmp_path):
    settings = Settings(home=tmp_path / "my home" / ("deep" * 30))
    try:
        with open_store(settings) as store, store.transaction() as connection:
            store.add_goal(connection)
            assert connection.execute("show listen_addresses").fetchone() == {"listen_addresses": ""}
        assert embedded.stop(settings)
        with open_store(settings) as store:
            assert store.query("select name from goals") == [{"name": "default"}]
    finally:
        embedded.stop(settings)
    assert (settings.home / "postgres").stat().st_mode & 0o077 == 0


def test_a_database_from_a_newer_release_is_refused(store):
    store.query("insert into migrations values ('999_future')")
    with pytest.raises(ServiceError, match="Upgrade strop"):
        open_store(store.settings)


def test_a_database_out_of_reach_is_one_message(strop, store, monkeypatch):
    monkeypatch.setenv("STROP_DATABASE_URL", psycopg.conninfo.make_conninfo(store.url, dbname="absent"))
    result = strop("status")
    assert (result.code, result.err.count("\n")) == (1, 1)
    assert "absent" in result.err


def test_variables_override_the_file_which_may_be_saved_by_any_editor(store, tmp_path, monkeypatch):
    (tmp_path / "strop.toml").write_bytes("\ufeff[Train]\r\nEpochs = 7\r\npatience = 2\r\n".encode())
    monkeypatch.setenv("STROP_TRAIN__PATIENCE", "9")
    assert (load_settings().train.epochs, load_settings().train.patience) == (7, 9)


@pytest.mark.parametrize(
    ("name", "said"), [("STROP_EPOCHS", "STROP_EPOCHS"), ("STROP_TRAIN__EPOCS", "train.epocs")]
)
def test_an_unknown_setting_is_an_error(monkeypatch, name, said):
    monkeypatch.setenv(name, "3")
    with pytest.raises(InputError, match=said):
        load_settings()
