import pytest

from labelquorum.errors import InputError, examples, hide_secrets, one_line


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("at http://ann:secret@127.0.0.1:5000: down", "at http://***@127.0.0.1:5000: down"),
        ("postgresql+psycopg2://ann:se/c@r:et@db/runs", "postgresql+psycopg2://***@db/runs"),
        ("https://secret@host/a.csv", "https://***@host/a.csv"),
        ("{'data': 'https://host/a.csv?sig=secret&b=1'}", "{'data': 'https://host/a.csv?***'}"),
        ("with url: /api/get?token=secret (Caused by", "with url: /api/get?*** (Caused by"),
        ("zip://a.csv::ftp://ann:secret@host/a.zip", "zip://***@host/a.zip"),
    ],
)
def test_passwords_and_tokens_are_blanked(text, shown):
    assert hide_secrets(text) == str(InputError(text)) == shown


@pytest.mark.parametrize(
    "text", ["models:/name@alias", "s3://bucket/ann@home.csv", "ann@example.com", "yes/no? a=b"]
)
def test_other_text_stays(text):
    assert hide_secrets(text) == text


def test_a_password_is_blanked_before_a_message_is_cut_short():
    url = f"https://ann:{'secret' * 60}@host"
    assert "secret" not in one_line(OSError(url)) + examples([url])
