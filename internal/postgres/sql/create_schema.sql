-- This comes before the migrations, because their own table lives in it.
CREATE SCHEMA nightjar;
