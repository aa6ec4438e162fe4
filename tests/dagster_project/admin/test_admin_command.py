import pytest

from dagster_project.admin.accounts import admin_with_cookie, admin_with_token, cookie_for_link


def test_an_added_admin_is_listed_without_the_token(rowferry, databases):
    added = rowferry("admin", "add", "operator", "--json").json
    assert added.keys() == {"name", "token"}
    assert admin_with_token(databases.target, added["token"]) == "operator"
    listed = rowferry("admin", "list").out
    assert "operator" in listed
    assert added["token"] not in listed


@pytest.mark.parametrize("name", ["Operator", " ", "two\nlines", "x" * 101])
def test_a_taken_or_unusable_name_is_refused(rowferry, name):
    rowferry("admin", "add", "operator")
    assert rowferry("admin", "add", name).code == 2
    assert [admin["name"] for admin in rowferry("admin", "list", "--json").json] == ["operator"]


def test_the_workers_of_a_removed_admin_go_to_every_admin(rowferry, shop):
    shop.rows_without_tables(1)
    shop.set("owner_user_id = 'operator'")
    assert rowferry("admin", "remove", "OPERATOR").code == 0
    assert shop.target.value("SELECT owner_user_id FROM rowferry.db_migration_workers") is None
    assert rowferry("admin", "remove", "operator").code == 2


def test_a_link_is_made_only_for_an_admin_that_exists(rowferry, databases):
    rowferry("admin", "add", "operator")
    link = rowferry("admin", "link", "OPERATOR", "--url", "sync.example:8080/", "--json").json["link"]
    address, _, code = link.partition("?code=")
    assert address == "http://sync.example:8080/sign-in"
    assert admin_with_cookie(databases.target, cookie_for_link(databases.target, code)) == "operator"
    assert "rowferry admin list" in rowferry("admin", "link", "nobody").err
