from tests.table_sync.sync.follow.mirrors import mirrors, stand_in_mirrors

__all__ = ["mirrors", "stand_in_mirrors"]
