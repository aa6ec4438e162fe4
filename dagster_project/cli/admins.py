"""`rowferry admin`: who may use the console and the API."""

from typing import Annotated

import typer

from dagster_project.cli.arguments import migrated_databases
from dagster_project.cli.output import JsonFlag, print_json, print_table, say

app = typer.Typer(no_args_is_help=True, help="Add, list and remove the console's admins, and sign them in.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The admin's name.")]


@app.command()
def add(name: Name, as_json: JsonFlag = False) -> None:
    """Add an admin, and show their token once."""
    from dagster_project.admin.accounts import add_admin

    with migrated_databases() as databases:
        admin = add_admin(databases.target, name)
    if as_json:
        print_json(admin)
    else:
        say(f"Added {admin.name}. This token signs in to the console and the API, and isn't shown again:")
        say(admin.token)


@app.command()
def link(
    name: Name,
    url: Annotated[str, typer.Option(help="The console's address.")] = "http://127.0.0.1:3000",
    as_json: JsonFlag = False,
) -> None:
    """Print a link that signs an admin in once, within an hour."""
    from dagster_project.admin.accounts import link_for, sign_in_link

    with migrated_databases() as databases:
        admin, code = link_for(databases.target, name)
    if as_json:
        print_json({"name": admin, "link": sign_in_link(url, code)})
    else:
        say(f"Sign in as {admin} with this link. It works once, within an hour:")
        say(sign_in_link(url, code))


@app.command("list")
def list_(as_json: JsonFlag = False) -> None:
    """List the admins."""
    from dagster_project.admin.accounts import list_admins

    with migrated_databases() as databases:
        admins = list_admins(databases.target)
    if as_json:
        print_json(admins)
    elif admins:
        added = ((admin.name, f"{admin.created_at.astimezone():%Y-%m-%d %H:%M}") for admin in admins)
        print_table(("Name", "Added"), added)
    else:
        say("There are no admins yet. `rowferry admin add NAME` adds one.")


@app.command()
def remove(name: Name, as_json: JsonFlag = False) -> None:
    """Remove an admin. Their token and their sessions stop working at once."""
    from dagster_project.admin.accounts import remove_admin

    with migrated_databases() as databases:
        admin = remove_admin(databases.target, name)
    if as_json:
        print_json(admin)
    else:
        say(f"Removed {admin.name}. Notifications of their workers now go to every admin.")
