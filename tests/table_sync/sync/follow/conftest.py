from tests.table_sync.sync.follow.mirrors import mirrors, mirrors_beyond_babelfish

__all__ = ["mirrors", "mirrors_beyond_babelfish"]
