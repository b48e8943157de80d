export const engineReport = () => null;
