INSERT INTO tools (name, owned, free) VALUES ('Ladder', 6, 6), ('Drill', 5, 5);
