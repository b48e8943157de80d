// The router serves these from the system's packages. Each defines a global.
declare module "/app/libraries/*";
