"""The items, and the catalog that describes them."""

import asyncio
import logging

from msgspec import Struct

from eloledger.service.logs import event
from eloledger.service.replies import RefusalError
from eloledger.service.routing import Access, Request, route
from eloledger.service.service import Service
from eloledger.service.shapes import CatalogItem, Item, PageSize, Whole, records


class ItemPage(Struct, forbid_unknown_fields=True):
    limit: PageSize = 100
    offset: Whole = 0


class Items(Struct):
    items: list[Item]
    total: int


class Changed(Struct):
    changed: int


@route("GET", "/v1/items", query=ItemPage, returns=Items)
async def list_items(service: Service, request: Request) -> Items:
    """List the items, with their live difficulties."""
    offset, limit = request.query.offset, request.query.limit
    items, total = await service.run(lambda engine: engine.reads.item_page(offset, limit))
    return Items(records(Item, items), total)


@route("GET", "/v1/items/{item_id}", returns=Item)
async def get_item(service: Service, request: Request, item_id: str) -> Item:
    """Get an item's description and live difficulty."""
    if found := records(Item, await asyncio.to_thread(service.engine.items, [item_id])):
        return found[0]
    raise RefusalError(404, "There is no such item.")


@route("POST", "/v1/items", body=CatalogItem | list[CatalogItem], returns=Changed, access=Access.ADMIN)
async def register_items(service: Service, request: Request) -> Changed:
    """Add items to the catalog, or update the fields that are given.

    One bad item refuses them all. An Arrow stream is read too.
    """
    items = await service.read(request)
    return _logged(await asyncio.to_thread(service.engine.register_items, [items] if type(items) is dict else items))


@route("DELETE", "/v1/items/{item_id}", returns=Changed, access=Access.ADMIN)
async def retire_item(service: Service, request: Request, item_id: str) -> Changed:
    """Retire an item. It is never chosen again, but late answers to it are still rated."""
    await get_item(service, request, item_id)
    return _logged(await asyncio.to_thread(service.engine.retire_items, [item_id]))


def _logged(changed: int) -> Changed:
    event(logging.INFO, "catalog changed", items=changed)
    return Changed(changed)
