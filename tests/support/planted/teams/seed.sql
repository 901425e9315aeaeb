INSERT INTO teams VALUES ('design', 'mia'), ('sales', 'noor');
INSERT INTO members VALUES ('design', 'mia'), ('design', 'noor'), ('sales', 'noor');
INSERT INTO numbers VALUES ('expense', 102);
INSERT INTO expenses (number, team, claimant, purpose, payee) VALUES
    (101, 'design', 'mia', 'Paper and ink', 'shop@example.com'),
    (102, 'sales', 'noor', 'Train to the fair', 'rail@example.com');
